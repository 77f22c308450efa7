"""All the guessing: what a size counts, how large it gets, and an example at which an offset fails."""
