"""Builds generated kernels as far as Triton's IR. Unlike the interpreter, that checks loops and branches."""

import functools
import hashlib
import linecache
import re

POINTERS = {
    "x_ptr": "*fp32",
    "y_ptr": "*fp32",
    "out_ptr": "*i64",
    "ids_ptr": "*i32",
    "slots_ptr": "*u32",
    "shorts_ptr": "*i16",
}
CARRIES_A_VARIABLE = re.compile(r"^ +(for j|if tl\.).*\n +\w+ \+?= ", re.MULTILINE)


def new_error(before, after, seed):
    """Why `after` does not build, where `before` does.

    Building is slow, so only two kinds are built: those that carry a variable through a loop or a branch,
    and one in eight of all, with sizes that equal 1.
    """
    cases = [()] if CARRIES_A_VARIABLE.search(before) else []
    cases += [("stride", "n_cols", "n_tokens")] if seed % 8 == 0 else []
    for ones in cases:
        if (error := build_error(after, ones)) and not build_error(before, ones):
            return error
    return None


def build_error(source, ones=()):
    """None if it builds. The arguments in `ones` equal 1, which Triton turns into a Python int."""
    from triton.compiler import ASTSource, CompilationError

    name = f"kernel_{hashlib.sha1(source.encode()).hexdigest()}"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    scope = {"__name__": name}
    exec(compile(source.replace("import torch", ""), name, "exec"), scope)
    names = scope["kernel"].arg_names
    constants = {"BLOCK": 4} | {name: 1 for name in names if name in ones}
    types = {name: "constexpr" if name in constants else POINTERS.get(name, "i32") for name in names}
    try:
        ASTSource(scope["kernel"], types, constants).make_ir(*_front_end())
    except (CompilationError, RuntimeError) as error:
        return str(error).splitlines()[-1]
    return None


@functools.cache
def _front_end():
    from triton._C.libtriton import ir
    from triton.backends.compiler import GPUTarget
    from triton.compiler import make_backend

    target = GPUTarget("cuda", 90, 32)
    backend = make_backend(target)
    options = backend.parse_options({"enable_fp_fusion": True, "sanitize_overflow": False})
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    return target, options, backend.get_codegen_implementation(options), backend.get_module_map(), context
