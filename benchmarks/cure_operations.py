"""Operations of pinned releases, each with its backward pass, for `benchmarks/cure.py` to try on a GPU.

python -m benchmarks.cure_operations FOLDER [PACKAGE]...

That lays out FOLDER/released, and FOLDER/fixed with what `fix --confidence high` changes. It needs neither a
GPU nor PyTorch, and runs nothing from the releases. The operations were chosen by reading their source,
before the bot had seen them. Each gives a function and its inputs, which are independent along their first
axis. Those in C++ are built when they are tried, which needs nvcc, ninja and TORCH_CUDA_ARCH_LIST.
"""

import contextlib
import importlib
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

with contextlib.suppress(ImportError):  # laying out the trees does without it
    import torch

# Each folder of the trees: the release that holds it, and where.
RELEASES = {
    "accelerated_scan": ("accelerated-scan==0.2.0", "accelerated_scan"),
    "fla": ("fla-core==0.3.2", "fla"),
    "flash_attn": ("flash-attn==2.8.3.post2", "flash_attn"),
    "liger_kernel": ("liger-kernel==0.5.10", "liger_kernel"),
    "megatron": ("megatron-core==0.16.1", "megatron"),
    "unsloth": ("unsloth==2024.10.7", "unsloth"),
    "deepspeed": ("deepspeed==0.20.3", "csrc"),
    "mmcv": ("mmcv==2.2.0", "mmcv/ops"),
    "points": ("torch-points-kernels==0.7.0", "."),
    "rwkv": ("rwkv==0.8.32", "src/rwkv"),
    "sparse": ("torch-sparse==0.6.18", "."),
}
SOURCES = (".py", ".cu", ".cuh", ".cpp", ".h", ".hpp")
OPERATIONS = {}
ROWS = 7  # odd, so that a wrapped offset lands on another row


def operation(build):
    """Registers `flash_rotary` as `flash.rotary`, with the element count past which it should fail."""
    OPERATIONS[build.__name__.replace("_", ".", 1)] = build, 2**31
    return build


def noise(*shape):
    return torch.randn(*shape, device="cuda").bfloat16()


def rows(*shape):
    return noise(ROWS, *shape).requires_grad_()


def log_gates(*shape):
    return (torch.nn.functional.logsigmoid(noise(ROWS, *shape)) / 16).requires_grad_()


def cos_and_sin(*shape):
    angles = noise(*shape)
    return angles.cos(), angles.sin()


def imported(module, *, without=()):
    """A module, with the `__init__.py` of some packages left unrun, since they need compiled code."""
    for package in without:
        sys.modules[package] = importlib.util.module_from_spec(importlib.util.find_spec(package))
    return importlib.import_module(module)


def unsloth(module):
    sys.modules["bitsandbytes"] = MagicMock(__version__="0.44.0")  # only quantised weights use it
    return imported(f"unsloth.kernels.{module}", without=["unsloth", "unsloth.kernels"])


def heads_first(rotate, q, k, cos, sin):
    """As attention layers call it: with transposed views of the projections."""
    return [x.transpose(1, 2) for x in rotate(q.transpose(1, 2), k.transpose(1, 2), cos, sin)]


@operation
def flash_rotary():
    rotate = imported("flash_attn.layers.rotary", without=["flash_attn"]).apply_rotary_emb
    cos, sin = cos_and_sin(1024, 64)
    return lambda x: rotate(x, cos, sin), [rows(1024, 32, 128)]


@operation
def flash_layer_norm():
    norm = imported("flash_attn.ops.triton.layer_norm", without=["flash_attn"]).layer_norm_fn
    weight, bias = noise(4096), noise(4096)
    return lambda x, residual: norm(x, weight, bias, residual, prenorm=True), [rows(4096), rows(4096)]


@operation
def unsloth_rope():
    rotate = unsloth("rope_embedding").fast_rope_embedding
    cos, sin = cos_and_sin(1024, 128)
    return lambda q, k: heads_first(rotate, q, k, cos, sin), [rows(1024, 32, 128), rows(1024, 8, 128)]


@operation
def unsloth_lora_mlp():
    def projection():  # square, so that the hidden tensor is no larger than the input
        return SimpleNamespace(
            weight=noise(512, 512) / 16,
            lora_A={"default": SimpleNamespace(weight=noise(16, 512) / 16)},
            lora_B={"default": SimpleNamespace(weight=noise(512, 16) / 16)},
            scaling={"default": 1.0},
            active_adapters=["default"],
            disable_adapters=False,
            merged=False,
        )

    apply = unsloth("fast_lora").apply_lora_mlp_swiglu
    mlp = SimpleNamespace(gate_proj=projection(), up_proj=projection(), down_proj=projection())
    return lambda x: apply(mlp, x, inplace=False), [rows(1024, 512)]


@operation
def unsloth_layer_norm():
    norm = unsloth("layernorm").fast_layernorm
    layer = SimpleNamespace(elementwise_affine=True, weight=noise(4096), bias=noise(4096), eps=1e-5)
    return lambda x: norm(layer, x), [rows(4096)]


@operation
def megatron_mla_rope():
    rotate = imported("megatron.core.fusions.fused_mla_yarn_rope_apply").fused_apply_mla_rope_for_kv
    cos, sin = cos_and_sin(512, 1, 1, 64)

    def packed(kv, position):
        starts = 512 * torch.arange(len(kv) + 1, device="cuda", dtype=torch.int32)
        key_and_value = rotate(kv.flatten(0, 1), position.flatten(0, 1), cos, sin, 64, 128, 128, starts)
        return [x.unflatten(0, (-1, 512)) for x in key_and_value]

    return packed, [rows(512, 32, 256), rows(512, 1, 64)]


@operation
def fla_recurrent_hgrn():
    return imported("fla.ops.hgrn").fused_recurrent_hgrn, [rows(256, 4096), log_gates(256, 4096)]


@operation
def fla_simple_gla():
    inputs = [rows(1024, 16, 64), rows(1024, 16, 64), rows(1024, 16, 64), log_gates(1024, 16)]
    return imported("fla.ops.simple_gla").chunk_simple_gla, inputs


@operation
def fla_mean_pooling():
    pool = imported("fla.ops.utils.pooling").mean_pooling
    return lambda x: pool(x, 64), [rows(1024, 16, 128)]


@operation
def accelerated_scan():
    gates, tokens = noise(ROWS, 512, 2048).float().sigmoid(), noise(ROWS, 512, 2048).float()
    return imported("accelerated_scan.triton").scan, [gates.requires_grad_(), tokens.requires_grad_()]


@operation
def liger_rope():
    rotate = imported("liger_kernel.ops.rope").LigerRopeFunction.apply
    cos, sin = cos_and_sin(1, 1024, 128)
    return lambda q, k: heads_first(rotate, q, k, cos, sin), [rows(1024, 32, 128), rows(1024, 8, 128)]


@operation
def liger_sparsemax():
    sparsemax = imported("liger_kernel.ops.sparsemax").LigerSparsemaxFunction.apply
    return lambda x: sparsemax(x, -1), [rows(1024)]


@operation
def liger_rms_norm():
    norm, weight = imported("liger_kernel.ops.rms_norm").LigerRMSNormFunction.apply, noise(4096)
    return lambda x: norm(x, weight, 1e-5, 0.0, "llama", True), [rows(4096)]


def built(package, sources, includes=(), flags=(), binding="", *, is_module=True):
    """A part of an extension. `binding` exports its functions, where the release's own exports them all."""
    from torch.utils.cpp_extension import load

    tree = Path(os.environ["PYTHONPATH"])
    (build := tree / "build" / package).mkdir(parents=True, exist_ok=True)
    files = [tree / package / source for source in sources]
    if binding:
        files.append(build / "binding.cpp")
        if not files[-1].exists():
            files[-1].write_text(f"#include <torch/extension.h>\nusing at::Tensor;\n{binding}")
    return load(
        f"cure_{package}",
        list(map(str, files)),
        extra_cflags=list(flags),
        extra_cuda_cflags=list(flags),
        extra_include_paths=[str(tree / package / folder) for folder in includes],
        build_directory=str(build),
        is_python_module=is_module,
    )


def differentiable(forward, backward):
    """`backward` takes the output's gradient and the inputs."""

    class Operation(torch.autograd.Function):
        @staticmethod
        def forward(context, *inputs):
            context.save_for_backward(*inputs)
            return forward(*inputs)

        @staticmethod
        def backward(context, gradient):
            return backward(gradient.contiguous(), *context.saved_tensors)

    return Operation.apply


def floats(*shape):
    return noise(ROWS, *shape).float()


@operation
def deepspeed_bias_add():
    sources = "spatial/csrc/opt_bias_add.cu", "spatial/csrc/pt_binding.cpp"
    flags = [f"-U__CUDA_NO_{what}__" for what in ("HALF_OPERATORS", "HALF_CONVERSIONS", "HALF2_OPERATORS")]
    add = built("deepspeed", sources, ["spatial/includes", "includes"], flags).nhwc_bias_add
    bias = noise(320).half()
    return lambda x: add(x, bias), [floats(4096, 320).half()]


@operation
def mmcv_carafe():
    binding = """
    void CARAFENAIVEForwardCUDAKernelLauncher(Tensor, Tensor, Tensor, int, int, int);
    void CARAFENAIVEBackwardCUDAKernelLauncher(Tensor, Tensor, Tensor, Tensor, Tensor, int, int, int);
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
      m.def("forward", CARAFENAIVEForwardCUDAKernelLauncher);
      m.def("backward", CARAFENAIVEBackwardCUDAKernelLauncher);
    }"""
    includes = "csrc/common", "csrc/common/cuda"
    ops = built("mmcv", ["csrc/pytorch/cuda/carafe_naive_cuda.cu"], includes, binding=binding)

    def forward(features, masks):
        output = features.new_zeros(len(features), 32, 64, 64)
        ops.forward(features, masks, output, 3, 1, 2)
        return output

    def backward(gradient, features, masks):
        gradients = torch.zeros_like(features), torch.zeros_like(masks)
        ops.backward(gradient, features, masks, *gradients, 3, 1, 2)
        return gradients

    inputs = [floats(32, 32, 32).requires_grad_(), floats(9, 64, 64).requires_grad_()]
    return differentiable(forward, backward), inputs


@operation
def points_interpolate():
    binding = """#include "interpolate.h"
    PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) {
      m.def("forward", three_interpolate);
      m.def("backward", three_interpolate_grad);
    }"""
    sources = "cuda/src/interpolate.cpp", "cuda/src/interpolate_gpu.cu"
    ops = built("points", sources, ["cuda/include"], ["-DVERSION_GE_1_3"], binding)

    def backward(gradient, _points, nearest, weights):
        return ops.backward(gradient, nearest, weights, 256), None, None

    nearest = torch.randint(256, (ROWS, 1024, 3), device="cuda", dtype=torch.int32)
    inputs = [floats(128, 256).requires_grad_(), nearest, floats(1024, 3)]
    return differentiable(ops.forward, backward), inputs


@operation
def rwkv_wkv():
    ops = built("rwkv", ["cuda/wrapper.cpp", "cuda/operators.cu"], flags=["-DDISABLE_CUBLAS_GEMM"])
    decay, first = -noise(1024).float().exp(), noise(1024).float()

    def forward(k, v):
        y, state = torch.empty_like(k), torch.zeros(3, len(k), 1024, device="cuda")
        state[2] = -1e30
        ops.wkv_forward(*k.shape, decay, first, k, v, y, *state)
        return y

    return forward, [floats(256, 1024).half(), floats(256, 1024).half()]


@operation
def sparse_spmm():
    sources = "csrc/spmm.cpp", "csrc/cpu/spmm_cpu.cpp", "csrc/cuda/spmm_cuda.cu"
    built("sparse", sources, ["csrc", "third_party/parallel-hashmap"], ["-DWITH_CUDA"], is_module=False)
    starts, columns = torch.arange(0, 8193, 8, device="cuda"), torch.randint(1024, (8192,), device="cuda")
    values, multiply = noise(8192).float(), torch.ops.torch_sparse.spmm_sum
    return lambda x: multiply(None, starts, columns, values, None, None, x), [floats(1024, 256)]


def all_but_sources(folder, names):
    return [name for name in names if not name.endswith(SOURCES) and not Path(folder, name).is_dir()]


def main():
    # Imported here, so that a GPU machine needs only this file and cure.py.
    from benchmarks.releases import pinned
    from benchmarks.scanning import command

    released, fixed = (Path(sys.argv[1], name) for name in ("released", "fixed"))
    for tree in released, fixed:
        shutil.rmtree(tree, ignore_errors=True)
        tree.mkdir(parents=True)
    line, environment = command("fix", "--confidence", "high")
    for package in sys.argv[2:] or RELEASES:
        requirement, folder = RELEASES[package]
        shutil.copytree(pinned(requirement) / folder, released / package, ignore=all_but_sources)
        with tempfile.TemporaryDirectory() as checkout:
            shutil.copytree(released / package, Path(checkout, package))
            subprocess.run(["git", "init", "--quiet", checkout], check=True)
            done = subprocess.run(line, cwd=checkout, env=environment, capture_output=True, text=True)
            if done.returncode > 1:
                sys.exit(f"{requirement}: {done.stderr.strip()}")
            shutil.move(Path(checkout, package), fixed)


if __name__ == "__main__":
    main()
