"""Seeded CUDA kernels with an offset that can overflow, and whose index and offset have other uses too.

At small sizes each is a correct program. Its offset never passes 2^31, since a fix is meant to change that,
but it may go below zero, and everything else may wrap.
"""

import random
import re

PARAMETERS = {
    "x": "float*",
    "y": "float*",
    "out": "int*",
    "wide": "int64_t*",
    "ids": "const int*",
    "slots": "const unsigned*",
    "shorts": "const short*",
    "num_tokens": "int",
    "hidden_size": "int",
    "delta": "int",
    "n": "unsigned",
    "seed": "int",
    "salt": "unsigned",
}
TYPES = ["int", "int", "int", "unsigned", "auto", "const int", "int32_t", "uint32_t", "const auto"]

# An index, and the tests that reject its markers: -1 and INT_MAX in `ids`, 0xffffffff in `slots`.
INDICES = [
    ("blockIdx.x", []),
    ("blockIdx.x", []),
    ("blockIdx.x", ["row < num_tokens", "row - 1 < n"]),
    ("blockIdx.x * blockDim.x + threadIdx.x", []),
    ("blockIdx.x * blockDim.x + threadIdx.x", ["row < num_tokens"]),
    ("ids[blockIdx.x]", ["row >= 0 && row < num_tokens", "row < n", "row != -1 && row != INT_MAX"]),
    (
        "ids[blockIdx.x]",
        ["(unsigned)row < num_tokens", "row + 1 > 0 && row + 1 <= num_tokens", "row < gridDim.x"],
    ),
    ("slots[blockIdx.x]", ["row != 0xffffffff", "row + 1 != 0", "row != -1", "~row", "(int)row >= 0"]),
    ("shorts[blockIdx.x]", ["row != -1", "row < n"]),
]
PRODUCTS = ["row * hidden_size"] * 4 + [
    "hidden_size * row",
    "(row + 1) * hidden_size",
    "row * hidden_size * 2",
]
TERMS = ["", " + col", " + col", " + threadIdx.x", " + col - 1", " - 3", " + col + delta"]

# In these, V is computed from the index or the offset, A is any value, and C is a condition.
# D is a positive divisor, K a multiplier that wraps, S a shift, T a type and F a helper.
OTHERS = ["col", "delta", "n", "hidden_size", "threadIdx.x", "blockDim.x", "3", "5u", "-1", "0xffffffff"]
OTHERS += ["ids[threadIdx.x]", "slots[threadIdx.x]", "shorts[threadIdx.x]", "INT_MAX", "salt", "sizeof(int)"]
WORDS = {
    "D": ["3", "7u", "n", "hidden_size", "blockDim.x", "num_tokens", "sizeof(float)"],
    "K": ["1103515245", "2654435761u", "0x9e3779b9", "seed", "salt", "40503 * 40503"],
    "S": ["1", "3", "16", "28", "31"],
    "T": ["int", "unsigned"],
}
VALUES = [
    *("(V + A)", "(V - A)", "(A - V)", "(V - 9)", "(V * A)", "(-V)", "(~V)", "(V * V)"),
    *("(V * K)", "(V * K + A)", "(V * K >> S)", "(V * K % D)", "((V ^ A) * K)"),
    *("(V % D)", "(V / D)", "((V - 9) % D)", "((V - 9) / D)", "(A / ((V & 7) + 1))"),
    *("(V >> S)", "(V << S)", "(V << S >> S)", "(A >> (V & 7))", "(V & A)", "(V | A)", "(V ^ A)"),
    *("min((T)V, col)", "max(R, delta)", "min(R, n)", "std::max<T>(V, A)", "std::min(row + 0, row - 1)"),
    *("(C ? V : A)", "(C ? A : V)", "(T)V", "static_cast<T>(V)", "(short)V", "F(V, A)", "F(A, V)"),
    *("__popc(V)", "(V * V >> S)"),
]
CONDITIONS = [
    *("V < A", "V >= A", "A > V", "V == A", "V != A", "V < 0", "V > 0", "V < n", "V - 1 < n", "V == -1"),
    *("V + 1 > N", "V * K > 0", "V * K < A", "(V & 1)", "!(V << S)", "V % D == 1"),
]


def kernel(seed):
    return _Writer(random.Random(seed)).source()


def widened_naively(source):
    """Every local integer becomes 64-bit: the harm that a comparison must notice."""
    return re.sub(r"\b(int|unsigned|auto|u?int32_t)(?= (row|off)\b)", "int64_t", source)


class _Writer:
    def __init__(self, draw):
        self.draw, self.pick = draw, draw.choice
        self.names = ["row"]
        self.helpers = []
        self.count = 0

    def source(self):
        body = "".join(f"  {line}\n" for line in self.body())
        types = PARAMETERS | {"hidden_size": self.pick(["int", "int", "const int", "unsigned"])}
        used = [name for name in types if re.search(rf"\b(?<!\.){name}\b", body)]
        return (
            "#include <algorithm>\n#include <climits>\n#include <cstdint>\n"
            + "".join(self.helpers)
            + f"__global__ void kernel({', '.join(f'{types[name]} {name}' for name in used)}) {{\n{body}}}\n"
            + f"void run({', '.join(f'{kind} {name}' for name, kind in PARAMETERS.items())}) {{\n"
            + f"  kernel<<<num_tokens, 4>>>({', '.join(used)});\n}}\n"
        )

    def body(self):
        index, guards = self.pick(INDICES)
        lines = self.pick(
            [
                [f"{self.pick(TYPES)} row = {index};", f"{self.pick(TYPES)} col = threadIdx.x;"],
                [f"{self.pick(['int', 'const int', 'unsigned'])} row = {index}, col = threadIdx.x;"],
            ]
        )
        if not guards and self.draw.random() < 0.2:
            loop = self.fill(f"for (T row = {index}; row < num_tokens; row += gridDim.x)")
            return ["int col = threadIdx.x;", *_block(loop, self.access())]
        lines += self.uses(1)
        if not guards:
            return lines + self.access()
        if self.draw.random() < 0.5:
            return [*lines, f"if (!({self.pick(guards)})) return;", *self.access()]
        return lines + _block(f"if ({self.pick(guards)})", self.access())

    def access(self):
        lines, term = self.offset()
        self.names += ["off", "off"]
        lines += self.uses(2)
        bound = self.pick(
            [
                "off < n",
                "off < n * 9",
                "off >= 0 && off < num_tokens * hidden_size",
                "(unsigned)off < num_tokens * hidden_size",
            ]
        )
        forms = [f"if ({bound}) y[off] = x[off];"]
        at = "off + 3" if "- " in term or "delta" in term else "off"
        forms += [f"x[{at}] += 1.f;", f"y[{at}] = x[{at}];", f"*(x + ({at})) += 1.f;"]
        forms += [f"if (C) x[{at}] += 1.f;", f"x[{at} + (V & 7)] += 1.f;"]
        forms += [f"for (T j = 0; j < hidden_size; j += 3) x[{at} + j] += 1.f;"]
        return [*lines, self.fill(self.pick(forms)), *self.uses(1)]

    def offset(self):
        """The lines that define `off`, and the term that they add to the product."""
        product, term, kind = self.pick(PRODUCTS), self.pick(TERMS), self.pick(TYPES)
        plain = self.pick(["int", "int", "unsigned"])
        if self.draw.random() < 0.2:
            header = self.fill(f"__device__ {plain} start_of(T row, int hidden_size)")
            self.helpers.append(f"{header} {{ return {product}; }}\n")
            product = "start_of(row, hidden_size)"
        forms = [[f"{kind} off = {product}{term};"]] * 5 + [
            [f"{kind} start = {product};", f"{self.pick(TYPES)} off = start{term};"],
            [f"{plain} off = {product}{term}, lane = col - 2;", "out[0] = lane < n;"],
            [f"{plain} off = {product};", f"off += 0{term};"],
            [f"{plain} off = 0;", f"if (col != 2) off = {product}{term};"],
            [f"{plain} off = col != 2 ? {product}{term} : col;"],
            [f"{plain} off = 0{term};", f"for (int j = 0; j < 2; ++j) off += {product};"],
            [f"x[{product} + col] += 2.f;", f"{kind} off = {product}{term};"],
        ]
        return self.pick(forms), term

    def uses(self, most):
        return [line for _ in range(self.draw.randint(0, most)) for line in self.use()]

    def use(self):
        self.count += 1
        k, name = self.count, f"v{self.count}"
        stores = [f"out[{k}] = E;", f"wide[{k}] = E;", f"wide[{k}] = (int64_t)E + A;", f"y[{k}] = E;"]
        stores += [f"y[{k}] = (float)V * 0.5f;", f"out[{k}] = C;", f"if (C) out[{k}] += 1;"]
        stores += ["y[E & 63] += 1.f;", "y[(unsigned)E % D] += 1.f;", "y[V % blockDim.x] += 1.f;"]
        stores += ["y[V * K % n] += 1.f;", "y[R * salt >> 27] += 1.f;", f"atomicAdd(out + {k}, E);"]
        stores += [f"for (T j = V & 3; j < 6 && C; ++j) out[{k}] += j;"]
        definitions = [
            [f"{self.pick(TYPES)} {name} = E;"],
            [f"auto {name} = E;"],
            [f"decltype(N + 0) {name} = E;"],
            [f"T {name} = A;", f"if (C) {name} = E;"],
            [f"auto {name} = V + 0;", f"{name} {self.pick(['*= K', '-= A', '%= D', '<<= S', '^= A'])};"],
            [f"T {name} = V;", f"for (int j = 0; j < 3; ++j) {name} = {name} * K + ({name} >> S);"],
            [f"auto {name} = V + 0;", f"for (int j = 0; j < 3; ++j) {name} += E;"],
        ]
        lines = []
        if self.draw.random() < 0.35:
            lines = [self.fill(line) for line in self.pick(definitions)]
            self.names += [name] * 3
        return [*lines, self.fill(self.pick(stores))]

    def helper(self):
        name = f"mix{len(self.helpers)}"
        result = self.pick(
            ["a * 1103515245 + b", "a < b", "a % 7u + b", "(a - b) >> 3", "a > b ? a : b", "a"]
        )
        header = self.pick(
            ["__device__ T @(T a, T b)", "template <class I, class J> __device__ I @(I a, J b)"]
        )
        self.helpers.append(f"{self.fill(header).replace('@', name)} {{ return {result}; }}\n")
        return name

    def fill(self, form, depth=0):
        """Replaces each capital. N is a bare name, R a 32-bit one, and E a V with at least one operation."""

        def word(found):
            letter = found[0]
            if letter in WORDS:
                return self.pick(WORDS[letter])
            if letter == "R":
                return self.pick([name for name in self.names if name in ("row", "off")])
            if letter == "F":
                return self.helper()
            if letter == "C":
                return self.fill(self.pick(CONDITIONS), depth + 1)
            if letter == "A":
                return self.pick(OTHERS if self.draw.random() < 0.85 else self.names)
            if letter == "E" or (letter == "V" and depth < 2 and self.draw.random() < 0.25):
                return self.fill(self.pick(VALUES), depth + 1)
            return self.pick(self.names)

        return re.sub(r"\b[ACDEFKNRSTV]\b", word, form)


def _block(header, lines):
    return [f"{header} {{", *(f"  {line}" for line in lines), "}"]
