"""Tells, without parsing, which names a file seems to declare."""

import re

# What may declare a name. Beginning with a literal lets `re` skip ahead.
_DECLARING = {
    "type": [
        *(rb"%s\s+(?:\w+\([\w ]*\)\s+)?(\w+)\s*[:{=<f]" % word for word in (b"struct", b"class", b"using")),
        rb"typedef\b[^;{]{1,200}?(\w+)\s*;",
        rb"\n\}\s*(\w+)\s*;",
    ],
    "value": [rb"\n(?:static |inline |__device__ )*const(?:expr)?\s[\w\s:]{1,60}?(\w+)\s*[={]"],
    "member": [rb"[ *&](\w++)\s*+[;,={\[]"],
    "macro": [rb"define[ \t]+(\w+)"],
    "function": [rb"\n(?:[A-Za-z_][^\n(;=]{0,200}[ *&])?(\w+)\s*\("],
}
_PATTERNS = {kind: [re.compile(pattern) for pattern in patterns] for kind, patterns in _DECLARING.items()}
KINDS = tuple(_PATTERNS)


def declared(source: bytes, kind: str) -> set[bytes]:
    source = b"\n" + source
    return {word for pattern in _PATTERNS[kind] for word in pattern.findall(source)}
