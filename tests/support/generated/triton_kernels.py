"""Seeded Triton kernels with an offset that can overflow, and whose index and offset have other uses too.

At small sizes each is a correct program. Its offset never passes 2^31, since a fix is meant to change that,
but it may go below zero, and everything else may wrap.

Triton refuses some mixtures of signs, so every value here has a known type, int32 or uint32.
"""

import random
import re

ARGUMENTS = {
    "x_ptr": "x",
    "y_ptr": "y",
    "out_ptr": "out",
    "ids_ptr": "ids.to(torch.int32)",
    "slots_ptr": "slots.to(torch.uint32)",
    "shorts_ptr": "shorts.to(torch.int16)",
    "n_tokens": "n_tokens",
    "stride": "x.stride(0)",
    "n_cols": "hidden_size",
    "delta": "delta",
    "seed": "seed",
}
PID = "tl.program_id(0)"
SIGNED, UNSIGNED = "tl.int32", "tl.uint32"

# An index, its type, and the tests that reject its markers: -1 and INT_MAX in `ids`, 0xffffffff in `slots`.
INDICES = [
    (PID, SIGNED, []),
    (PID, SIGNED, []),
    (PID, SIGNED, ["row < n_tokens", "row - 1 < tl.load(slots_ptr)"]),
    (f"{PID} * BLOCK + cols", SIGNED, []),
    (f"tl.load(ids_ptr + {PID})", SIGNED, ["(row >= 0) & (row < n_tokens)", "row < tl.load(slots_ptr)"]),
    (f"tl.load(ids_ptr + {PID})", SIGNED, ["row.to(tl.uint32) < n_tokens", "row + 1 > 0"]),
    (f"tl.load(slots_ptr + {PID})", UNSIGNED, ["row + 1 != 0", "row != 0xFFFFFFFF", "row < n_tokens"]),
    (f"tl.load(slots_ptr + {PID})", UNSIGNED, ["row.to(tl.int32) >= 0", "row != tl.load(ids_ptr + 1)"]),
    (f"tl.load(shorts_ptr + {PID}).to(tl.int32)", SIGNED, ["row != -1", "row >= 0"]),
]
PRODUCTS = ["row * stride"] * 4 + ["stride * row", "(row + 1) * stride", "row * n_cols * 2"]
TERMS = ["", " + cols", " + cols", " + cols - 1", " - 3", " + cols + delta"]

# In these, V is computed from the index or the offset, and has the type T, as the whole does. W is the same
# with either type, A is any value of type T, B one of either type, and C is a condition.
# D is a positive divisor, K a multiplier that wraps, S a shift and F a helper.
OTHERS = {
    SIGNED: ["cols", "delta", "n_cols", "3", "2147483647", "tl.load(ids_ptr + cols)", "tl.load(ids_ptr + 1)"],
    UNSIGNED: ["tl.load(slots_ptr + cols)", "tl.load(slots_ptr + 2)", "tl.cast(n_cols, tl.uint32)"],
}
DIVISORS = {
    SIGNED: ["3", "n_cols", "BLOCK", "n_tokens", "tl.num_programs(0)"],
    UNSIGNED: ["7", "BLOCK", "tl.load(slots_ptr)", "tl.cast(n_cols, tl.uint32)"],
}
WORDS = {"K": ["1103515245", "1664525077", "seed", "40503 * 40503"], "S": ["1", "3", "16", "28", "31"]}
VALUES = [
    *("(V + A)", "(V - A)", "(A - V)", "(V - 9)", "(V * A)", "(-V)", "(V * V)", "(V * V >> S)"),
    *("(V * K)", "(V * K + A)", "(V * K >> S)", "(V * K % D)", "((V ^ A) * K)"),
    *("(V % D)", "(V // D)", "((V - 9) % D)", "((V - 9) // D)", "tl.cdiv(V, D)"),
    *("(V >> S)", "(V << S)", "(V << S >> S)", "(V & A)", "(V | A)", "(V ^ A)"),
    *("tl.minimum(V, A)", "tl.maximum(V * K, A)", "tl.where(C, V, A)", "tl.where(C, A, V)"),
    *("W.to(T)", "tl.cast(W, T)", "W.to(T, bitcast=True)", "V.to(tl.int16).to(T)", "F(V, A)"),
    *("(V + tl.load(shorts_ptr + cols))", "tl.umulhi(V, V * K)", "tl.sum(V * K + cols, axis=0)"),
]
MIXED = ["(W + A)", "(W - A)", "(W ^ A)", "tl.minimum(W, A)", "tl.where(C, W, A)", "(W * A)"]
CONDITIONS = [
    *("W < B", "W >= B", "B > W", "W == B", "W != B", "W < 0", "W > 0", "W - 1 < B", "W + 1 != 0"),
    *("W * K > 0", "W * K + cols * 12345 > 0", "W * K < B", "W & 1 == 0", "W << S == 0", "V % D == 1"),
]
HELPERS = ["a * 1103515245 + b", "a % 7 + b", "(a - b) >> 3", "tl.where(a * 1664525077 > b, a, b)", "a"]


def kernel(seed):
    return _Writer(random.Random(seed)).source()


def widened_naively(source):
    """The index becomes 64-bit where it is defined: the harm that a comparison must notice."""
    return re.sub(r"(?m)^( +row = )(.*)", r"\1(\2).to(tl.int64)", source)


class _Writer:
    def __init__(self, draw):
        self.draw, self.pick = draw, draw.choice
        self.names = []
        self.helpers = []
        self.count = 0

    def source(self):
        body = "".join(f"    {line}\n" for line in ["cols = tl.arange(0, BLOCK)", *self.body()])
        used = [name for name in ARGUMENTS if re.search(rf"\b{name}\b", body)]
        return "\n\n".join(
            [
                "import torch\nimport triton\nimport triton.language as tl\n",
                *self.helpers,
                f"@triton.jit\ndef kernel({', '.join(used)}, BLOCK: tl.constexpr):\n{body}",
                "def run(x, y, out, ids, slots, shorts, delta, seed):\n    n_tokens, hidden_size = x.shape\n"
                f"    kernel[(n_tokens,)]({', '.join(ARGUMENTS[name] for name in used)}, BLOCK=4)\n",
            ]
        )

    def body(self):
        index, self.type, guards = self.pick(INDICES)
        self.names.append(("row", self.type))
        if index == PID and not guards and self.draw.random() < 0.3:
            return _block(f"for row in range({PID}, n_tokens, tl.num_programs(0))", self.access())
        lines = [f"row = {index}", *self.uses(1)]
        if not guards:
            return lines + self.access()
        if self.draw.random() < 0.3:
            return lines + _block(f"if not ({self.pick(guards)})", ["return"]) + self.access()
        return lines + _block(f"if {self.pick(guards)}", self.access())

    def access(self):
        term = self.pick(TERMS if self.type == SIGNED else TERMS[:3])
        lines = self.offset(term)
        self.names += [("off", self.type)] * 2
        lines += self.uses(2)
        at = "off + 3" if "- " in term or "delta" in term else "off"
        bounds = [
            "(off >= 0) & (off < n_tokens * n_cols)",
            "off < tl.load(slots_ptr)",
            "off.to(tl.uint32) < n_tokens * n_cols",
        ]
        forms = [
            [f"tl.store(x_ptr + ({at}), -1.0)"],
            [f"tl.store(y_ptr + {at} + cols, tl.load(x_ptr + {at} + cols), mask=cols < n_cols)"],
            [f"tl.store(x_ptr + off + cols, -1.0, mask={self.pick(bounds)})"],
            [f"tl.store(x_ptr + {at} + cols, -1.0, mask=C)"],
            [f"tl.store(x_ptr + {at} + (W & 7), -1.0)"],
            [f"row_ptr = x_ptr + {at}", "tl.store(row_ptr + cols, -1.0)"],
            _block("for j in range(0, n_cols, BLOCK)", [f"tl.store(x_ptr + {at} + j, -1.0)"]),
        ]
        return lines + [self.fill(line) for line in self.pick(forms)] + self.uses(1)

    def offset(self, term):
        product = self.pick(PRODUCTS)
        if self.draw.random() < 0.2:
            self.helpers.append(f"@triton.jit\ndef start_of(row, stride, n_cols):\n    return {product}\n")
            product = "start_of(row, stride, n_cols)"
        forms = [[f"off = {product}{term}"]] * 5 + [
            [f"start = {product}", f"off = start{term}"],
            [f"off = {product}", f"off += 0{term}"],
            [f"off = row{term}", *_block(f"if {PID} != 2", [f"off = {product}{term}"])],
            [f"off = tl.where(cols != 2, {product}{term}, cols)"],
            [f"off = row{term}", *_block("for j in range(2)", [f"off += {product}"])],
            [f"tl.store(x_ptr + {product} + cols, -2.0)", f"off = {product}{term}"],
        ]
        return self.pick(forms)

    def uses(self, most):
        return [line for _ in range(self.draw.randint(0, most)) for line in self.use()]

    def use(self):
        self.count += 1
        name, kind = f"v{self.count}", self.pick([SIGNED, UNSIGNED, self.type, self.type])
        out, real = "tl.store(out_ptr + cols, ", "tl.store(y_ptr + cols, "
        stores = [f"{out}E)", f"{out}E)", f"{out}E.to(tl.int64) + B)", f"{out}(C).to(tl.int32))"]
        stores += [f"{out}cols, mask=C)", f"{real}E.to(tl.float32))", f"{real}V * 0.5)"]
        stores += [f"{real}tl.rand(seed, V, n_rounds=3))", f"{out}tl.randint(V, cols, n_rounds=3))"]
        stores += ["tl.store(y_ptr + (E & 63), 1.0)", "tl.store(y_ptr + V % D + 8, 1.0)"]
        stores += ["tl.store(y_ptr + V * K % D + 8, 1.0)", "tl.store(y_ptr + (V * K >> 27) + 16, 1.0)"]
        start = f"{name} = V + cols"
        definitions = [
            [f"{name} = E"],
            [f"{name} = E"],
            [f"{name} = V", f"{name} {self.pick(['*= K', '-= A', '%= D', '<<= S', '^= A'])}"],
            [start, *_block(f"if {PID} != 1", [f"{name} = E + cols"])],
            [f"{name} = tl.zeros([BLOCK], T)", *_block("for j in range(2)", [f"{name} += E"])],
            [start, *_block("for j in range(2)", [f"{name} = {name} * K + ({name} >> S)"])],
            [start, *_block("if tl.max((C) + cols * 0, axis=0) > 0", [f"{name} += 1"])],
        ]
        lines = []
        if self.draw.random() < 0.35:
            lines = [self.fill(line, kind) for line in self.pick(definitions)]
            self.names += [(name, kind)] * 3
        return [*lines, self.fill(self.pick(stores), kind)]

    def helper(self):
        name = f"mix{len(self.helpers)}"
        self.helpers.append(f"@triton.jit\ndef {name}(a, b):\n    return {self.pick(HELPERS)}\n")
        return name

    def value(self, kind, depth, computed=False):
        if computed or (depth < 2 and self.draw.random() < 0.25):
            return self.fill(self.pick(VALUES + MIXED * (kind == UNSIGNED)), kind, depth + 1)
        name, its_kind = self.pick(self.names)
        return name if its_kind == kind else f"{name}.to({kind})"

    def fill(self, form, kind=None, depth=0):
        """Replaces each capital. E is a V with at least one operation."""
        kind = kind or self.type
        words = WORDS | {"T": [kind], "A": OTHERS[kind], "D": DIVISORS[kind]}
        words["B"] = OTHERS[SIGNED] + OTHERS[UNSIGNED]

        def word(found):
            letter = found[0]
            if letter in words:
                return self.pick(words[letter])
            if letter == "F":
                return self.helper()
            if letter == "C":
                return self.fill(self.pick(CONDITIONS), kind, depth + 1)
            return self.value(self.pick(self.names)[1] if letter == "W" else kind, depth, letter == "E")

        return re.sub(r"\b[ABCDEFKSTVW]\b", word, form)


def _block(header, lines):
    return [f"{header}:", *(f"    {line}" for line in lines)]
