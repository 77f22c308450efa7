"""`scan --since REV`: which findings the work tree has, and the commit that it grew from had not."""
