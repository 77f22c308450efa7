"""The Triton front end."""
