"""Scans a list of repositories on a schedule, and writes a digest of each run."""
