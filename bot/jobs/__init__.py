"""The queue, the database, clones and child processes, for the service and for watch lists."""
