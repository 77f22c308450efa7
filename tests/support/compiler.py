"""Compiles a test kernel with the real Triton compiler, as far as its IR. No GPU is needed."""

import hashlib
import importlib.util

import pytest


def triton_ir(source, folder, **constants):
    """The IR of `kernel`. Pointers end in `_ptr`, and hold int32 if their name has `index`."""
    pytest.importorskip("triton", reason="Triton has no wheel for this platform")
    from triton._C.libtriton import ir
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource, make_backend

    file = folder / f"kernel_{hashlib.sha1(source.encode()).hexdigest()}.py"
    file.write_text(source)
    spec = importlib.util.spec_from_file_location(file.stem, file)
    loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)

    def type_of(name):
        pointer = "*i32" if "index" in name else "*fp32"
        return "constexpr" if name in constants else pointer if name.endswith("_ptr") else "i32"

    target = GPUTarget("cuda", 90, 32)
    backend = make_backend(target)
    options = backend.parse_options({"enable_fp_fusion": True, "sanitize_overflow": False})
    context = ir.context()
    ir.load_dialects(context)
    backend.load_dialects(context)
    kernel = ASTSource(loaded.kernel, {name: type_of(name) for name in loaded.kernel.arg_names}, constants)
    codegen = backend.get_codegen_implementation(options)
    built = kernel.make_ir(target, options, codegen, backend.get_module_map(), context)
    return str(built)
