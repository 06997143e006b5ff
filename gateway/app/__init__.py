"""The serving process: what lasts, what each policy adds to it, and how one follows another."""
