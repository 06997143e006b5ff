"""Pages for people who have signed in. They read the policy and the pins, and never write them."""
