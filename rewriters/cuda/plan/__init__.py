"""Finds the edits that widen or guard a value. `planner` runs the tasks of `steps`."""
