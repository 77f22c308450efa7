"""A stateful stand-in for GitHub on loopback, over real bare repositories."""

from tests.support.github.server import StandIn

__all__ = ["StandIn"]
