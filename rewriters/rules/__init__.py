"""The rules. Each registers with the engine."""
