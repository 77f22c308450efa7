"""The table of plausible sizes. docs/analysis.md prints it, and a test keeps the two the same."""

from dataclasses import dataclass

from rewriters.ir.tags import Tag

DEFAULT_ELEMENT_BYTES = 2
LARGEST_SIZE = 2**62


@dataclass(frozen=True)
class Range:
    unit: str
    typical: int
    large: int
    most: int
    grows: bool = False  # set by the workload, not by the model: a witness may take it up to `most`


class Role(Tag):
    """What a size counts."""

    ELEMENTS = Range("elements", 2**24, 2**28, 2**35, grows=True)
    TOKENS = Range("rows", 8192, 131_072, 4_000_000, grows=True)
    SEQUENCE = Range("tokens", 8192, 131_072, 2**21, grows=True)
    PAGES = Range("cache entries", 4096, 65_536, 2**25, grows=True)
    BATCH = Range("sequences", 4, 64, 16_384, grows=True)
    BLOCKS = Range("blocks", 64, 256, 65_536, grows=True)
    EXPERTS = Range("experts", 64, 256, 1024, grows=True)
    VOCABULARY = Range("vocabulary entries", 131_072, 262_144, 262_144, grows=True)
    ROWS = Range("rows", 8192, 2**20, 2**27, grows=True)  # of a narrow matrix, such as a head's
    HIDDEN = Range("columns", 4096, 16_384, 65_536)
    HEADS = Range("heads", 32, 128, 128)
    HEAD_SIZE = Range("columns of a head", 128, 256, 512)
    TILE = Range("elements of a tile", 64, 128, 1024)
    PROCESSORS = Range("processors", 132, 304, 304)
    FEW = Range("items", 4, 16, 64)
    UNKNOWN = Range("items", 16, 64, 1024)

    def __init__(self, plausible: Range) -> None:
        self.range = plausible


LONG_ROLES = (Role.TOKENS, Role.SEQUENCE, Role.BLOCKS, Role.PAGES, Role.ELEMENTS)

# Sizes that are never both large: the most that their product reaches.
JOINT_LIMITS: dict[tuple[Role, Role], int] = {
    (Role.BATCH, Role.SEQUENCE): Role.TOKENS.range.most,
    (Role.BATCH, Role.TOKENS): Role.TOKENS.range.most,
    (Role.EXPERTS, Role.TOKENS): 2 * Role.TOKENS.range.most,
    (Role.BATCH, Role.BLOCKS): 2**18,
    (Role.TOKENS, Role.BLOCKS): 2**30,
    (Role.PAGES, Role.TILE): Role.PAGES.range.most,
    (Role.PAGES, Role.HEADS): 2**28,
}
