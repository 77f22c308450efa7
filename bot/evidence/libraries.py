"""The headers that a Python's packages bring, and what to install where one is missing."""

import json
import re
from pathlib import Path

from bot.errors import UserError
from bot.evidence import sandbox

_ASK = "import json, sys, sysconfig; print(json.dumps([sysconfig.get_path('include'), *sys.path]))"
_IN_PACKAGES = (
    *("torch/include", "torch/include/torch/csrc/api/include", "nvidia/*/include", "pybind11/include"),
    *("cutlass_library/source/include", "cutlass_library/source/tools/util/include", "tvm_ffi/include"),
)
TORCH_HEADER = re.compile(r"(torch|ATen|c10|THC)/")
_PACKAGES = {
    r"(torch|ATen|c10)/": "torch",
    **{name: f"nvidia-{name}" for name in ("cublas", "cusparse", "cusolver", "curand", "cufft")},
    r"cudnn": "nvidia-cudnn-cu13",
    r"nccl": "nvidia-nccl-cu13",
    r"nvrtc": "nvidia-cuda-nvrtc",
    r"(cutlass|cute)/": "nvidia-cutlass",
    r"pybind11/": "pybind11",
    r"tvm/ffi/": "apache-tvm-ffi",
}
# PyTorch defines these for every extension. One that uses CUDA's own operators takes them back.
_HALVES = "HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS", "HALF2_OPERATORS"
NO_HALVES = [f"__CUDA_NO_{what}__" for what in _HALVES]


class Libraries:
    def __init__(self, python: str) -> None:
        """Imports none of them."""
        asked = sandbox.run([python, "-c", _ASK], sandbox.Limits(60))
        try:
            own, *sites = map(Path, json.loads(asked.stdout.splitlines()[-1]))
        except (ValueError, IndexError, TypeError) as error:
            raise UserError(f"--python: {python} does not answer as a Python does") from error
        found = (f for site in sites if site.is_absolute() for each in _IN_PACKAGES for f in site.glob(each))
        self.folders = [own, *dict.fromkeys(found)]
        self._torch = next((f.parent for f in self.folders if f.match("torch/include")), None)

    def flags_of_torch(self) -> list[str]:
        """Those that `torch.utils.cpp_extension` gives, but for `NO_HALVES`."""
        flags = ["-DTORCH_EXTENSION_NAME=extension", "-DTORCH_API_INCLUDE_EXTENSION_H"]
        if self._torch and not (self._torch / "include/c10/cuda/impl/cuda_cmake_macros.h").exists():
            flags.append("-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE")  # a build for CPUs lacks only that header
        builder = self._torch and self._torch / "utils/cpp_extension.py"
        is_newer = builder and builder.is_file() and b"'-std=c++20'" in builder.read_bytes()
        return [*flags, "-std=c++20" if is_newer else "-std=c++17"]


def remedy(error: str) -> str:
    """What would help with an error of the unpatched code, if anything is known to."""
    if missing := re.fullmatch(r"(\S+): No such file or directory", error):
        if package := next((p for start, p in _PACKAGES.items() if re.match(start, missing[1])), None):
            return f"run `pip install {package}`, or name a `--python` that has it"
        if missing[1].startswith("THC/"):
            return "name a `--python` whose PyTorch is built for CUDA"
        if missing[1] == "Python.h":
            return "install Python's headers, such as `python3-dev`"
        return "fetch the submodule that has it, or name its folder with `--nvcc-flags=-IFOLDER`"
    if macro := re.match(
        r"""(?:identifier )?["']([A-Z_][A-Z\d_]*)["'] (is undefined|was not declared)""", error
    ):
        return f"if the build defines it, add `--nvcc-flags=-D{macro[1]}=...`"
    return ""
