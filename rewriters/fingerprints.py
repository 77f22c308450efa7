"""Fingerprints are stored in pull requests, so what goes into one must never change."""

import hashlib


def fingerprint(rule: str, path: str, function: str, product: str, occurrence: int) -> str:
    """`product` is free of layout and casts; `occurrence` counts the equal products before it."""
    identity = "\0".join([rule, path, function, product, str(occurrence)])
    return hashlib.sha256(identity.encode(errors="surrogateescape")).hexdigest()[:16]
