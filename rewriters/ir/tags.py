"""The base of the model's enumerations."""

from enum import Enum


class Tag(Enum):
    # Enum's own hash is written in Python, and these are hashed for every node.
    __hash__ = object.__hash__
