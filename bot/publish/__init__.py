"""Brings a repository's pull requests to the wanted state, for every entrance."""
