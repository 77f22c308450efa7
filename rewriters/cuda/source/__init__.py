"""Reads C++: its syntax, its declarations and its types, across the files of a tree."""
