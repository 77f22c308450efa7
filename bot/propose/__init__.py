"""Chooses the operations of a pull request, finds precedents, and describes the change."""
