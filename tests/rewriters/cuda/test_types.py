"""The inferred types of generated expressions, against the compiler's."""

import random
import subprocess

import pytest

from rewriters.cuda.source.project import Project
from rewriters.cuda.source.resolver import Resolver
from rewriters.cuda.source.syntax import text
from rewriters.cuda.walk.walker import trace_chain
from tests.support.cpp import PATH, compile_for_cpu, source_of, tree_of

DECLARATIONS = """
#include <type_traits>
#define BLOCK 128
#define HUGE_BLOCK (1ull << 40)
typedef unsigned short tiny_t;
namespace lib { using index_t = long; constexpr unsigned kLanes = 32; }
using index_t = int;
template <typename T> struct Box { using held_t = T; T held; };
struct Base { uint32_t inherited; };
struct Args : Base { lib::index_t far; int8_t* bytes; Box<size_t> box; };
enum { kEnumerator = 3, kNegative = -1 };
inline short shorter(int) { return 1; }
template <typename T> T same(T value) { return value; }
template <typename T> void show(T) { printf("%d %d\\n", int(sizeof(T)), int(std::is_signed_v<T>)); }
"""
TYPES = ["int", "unsigned", "long", "unsigned long long", "short", "uint8_t", "size_t", "int64_t", "uint32_t"]
TYPES += ["tiny_t", "index_t", "lib::index_t", "Box<unsigned>::held_t", "std::ptrdiff_t"]
LEAVES = [f"v{number}" for number in range(len(TYPES))]
LEAVES += ["1", "2u", "3L", "4ull", "0x7fffffff", "0x80000000", "2147483648", "0xffffffffff", "017", "1'000"]
LEAVES += ["BLOCK", "HUGE_BLOCK", "lib::kLanes", "blockIdx.x", "threadIdx.y", "sizeof(int)", "true"]
LEAVES += ["args.inherited", "args.far", "args.bytes[0]", "args.box.held", "shorter(1)", "+kEnumerator"]


def expression(draw, depth):
    if depth == 0:
        return draw.choice(LEAVES)
    a, b, kind = expression(draw, depth - 1), expression(draw, draw.randrange(depth)), draw.choice(TYPES)
    forms = [f"({a} {sign} {b})" for sign in "+-**&|^"]
    forms += [f"({a} / (v0 | 1))", f"({a} % 7u)", f"({a} << 2L)", f"({a} >> 1)", f"(- {a})", f"(~{a})"]
    forms += [
        f"({a} == {b})",
        f"(v1 ? {a} : {b})",
        f"static_cast<{kind}>({a})",
        f"(({kind})({a}))",
        f"same({a})",
    ]
    return draw.choice(forms)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_inferred_types_are_the_compilers(seed, tmp_path):
    draw = random.Random(seed)
    expressions = [expression(draw, draw.randint(0, 3)) for _ in range(300)]
    lines = [f"{kind} v{number} = 1;" for number, kind in enumerate(TYPES)]
    lines += [f"auto e{number} = {spelt}; show(e{number});" for number, spelt in enumerate(expressions)]
    body = "\n".join(["int8_t byte = 1; Args args{}; args.bytes = &byte;", *lines])
    source = source_of(f"{DECLARATIONS}\nint main() {{\n{body}\n}}\n")

    printed = subprocess.check_output([compile_for_cpu(tmp_path, source, "-w", "-fwrapv")], text=True)
    project = Project(tree_of(source))
    trace = trace_chain(Resolver(project), [project.unit(PATH).functions[-1]])
    inferred = {text(name): kind for name, kind in trace.declared.items()}
    ours = [inferred[f"e{number}"] for number in range(len(expressions))]
    spelt = [f"{-(-kind.bits // 8)} {int(kind.signed)}" for kind in ours]
    assert list(zip(expressions, spelt, strict=True)) == list(
        zip(expressions, printed.splitlines(), strict=True)
    )
