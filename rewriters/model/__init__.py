"""Widths, bounds, sizes and thresholds: the part of the analysis that every language shares."""
