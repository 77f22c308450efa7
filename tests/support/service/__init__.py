"""The real `int64bot serve` against the stand-in, and the events that GitHub would send it."""
