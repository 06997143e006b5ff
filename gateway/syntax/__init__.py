"""What every part of a policy file is written in: sections, values and references."""
