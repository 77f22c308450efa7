"""Modules and host code, for every kernel that Python launches."""
