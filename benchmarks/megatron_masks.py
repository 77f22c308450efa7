"""Megatron-LM's MLA rotary functions against plain PyTorch on a GPU, before and after `int64bot fix`.

python -m benchmarks.megatron_masks BEFORE.py AFTER.py

The files are `fused_mla_yarn_rope_apply.py` as it is, and after `int64bot fix --assume k_dim=192 --assume
v_dim=0`. The autotuner is held to blocks of 8 heads. Exits with 1 unless the fix mends all that was wrong.
"""

import importlib.util
import sys
import types

import torch

TOKENS, ROTARY, BLOCK = 512, 64, 8
CASES = [(16, 128, 128), (12, 128, 128), (12, 192, 128), (12, 192, 0)]  # heads, k_dim, v_dim


def load(file: str, name: str) -> types.ModuleType:
    # The file needs one name from the rest of Megatron, and only where Triton is missing.
    sys.modules["megatron.core.utils"] = types.SimpleNamespace(null_decorator=None)
    spec = importlib.util.spec_from_file_location(name, file)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for tuner in (value for key, value in vars(module).items() if key.endswith("_kernel")):
        tuner.configs = [config for config in tuner.configs if config.kwargs["BLOCK_H"] == BLOCK]
    return module


def rotated(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    even, odd = x[..., 0::2], x[..., 1::2]
    return torch.cat([even, odd], -1) * cos + torch.cat([-odd, even], -1) * sin


def errors(module: types.ModuleType, heads: int, k_dim: int, v_dim: int) -> dict[str, float]:
    """The largest error of each result and gradient."""
    torch.manual_seed(0)
    cos, sin = torch.randn(2, TOKENS, 1, ROTARY, device="cuda")
    # One packed sequence, since the other layout's wrapper cannot reshape an empty tensor.
    lengths = torch.tensor([0, TOKENS], dtype=torch.int32, device="cuda")
    shapes = (heads, k_dim + ROTARY), (heads, k_dim + v_dim), (1, ROTARY)
    q, kv, position = inputs = [
        torch.randn(TOKENS, *shape, device="cuda", requires_grad=True) for shape in shapes
    ]
    wanted = (
        torch.cat([q[..., :k_dim], rotated(q[..., k_dim:], cos, sin)], -1),
        torch.cat([kv[..., :k_dim], rotated(position, cos, sin).expand(-1, heads, -1)], -1),
        kv[..., k_dim:],
    )
    weights = [torch.randn_like(each) for each in wanted]
    wanted = [each.detach().cpu() for each in (*wanted, *torch.autograd.grad(wanted, inputs, weights))]
    got = (
        module.fused_apply_mla_rope_for_q(q.clone(), cos, sin, k_dim, ROTARY, lengths),
        *module.fused_apply_mla_rope_for_kv(kv, position, cos, sin, ROTARY, k_dim, v_dim, lengths),
    )
    results = [each.detach().cpu() for each in got]
    results += [each.cpu() for each in torch.autograd.grad(got, inputs, weights)]
    names = "query", "key", "value", "d_query", "d_kv", "d_position"
    return {
        n: float((a - b).abs().max()) for n, a, b in zip(names, results, wanted, strict=True) if b.numel()
    }


def main() -> int:
    wrong = {"before": 0, "after": 0}
    for side, file in (("after", sys.argv[2]), ("before", sys.argv[1])):  # an overrun may spoil the process
        module = load(file, side)
        for case in CASES:
            try:
                found = {
                    name: round(error, 2) for name, error in errors(module, *case).items() if not error < 1e-3
                }
            except Exception as error:
                found = {
                    "error": str(getattr(error, "error_message", None) or error).strip().splitlines()[-1]
                }
            wrong[side] += bool(found)
            print(side, "heads={} k_dim={} v_dim={}:".format(*case), found or "right", flush=True)
    return int(wrong["after"] > 0 or wrong["before"] == 0)


if __name__ == "__main__":
    sys.exit(main())
