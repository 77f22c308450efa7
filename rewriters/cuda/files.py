"""Which files hold GPU code, told without a parser."""

import re

DEVICE_SUFFIXES = (".cu", ".cuh", ".hip")
HEADER_SUFFIXES = (".cuh", ".h", ".hh", ".hpp", ".hxx", ".inl", ".inc", ".ipp", ".tcc", ".tpp")
SUFFIXES = (*DEVICE_SUFFIXES, *HEADER_SUFFIXES[1:], ".cc", ".cpp", ".cxx")

_MARKS = (b"__global__", b"__device__", b"<<<", b"threadIdx", b"blockIdx", b"LaunchKernel")
_MACRO_OR_CALL = (
    re.compile(rb"_DEVICE\s+[a-zA-Z]"),
    re.compile(rb"cuda(?:Malloc|Memcpy|Memset)"),
    re.compile(rb"hip(?:Malloc|Memcpy|Memset)"),
)
_ON_A_GPU = re.compile(rb"CUDA|[cC]uda|HIP")


def holds_gpu_code(source: bytes) -> bool:
    if b"data_ptr" in source and (b"numel()" in source or b".size(" in source) and _ON_A_GPU.search(source):
        return True  # a binding, which hands its tensors' sizes to a launcher
    return any(mark in source for mark in _MARKS) or any(sign.search(source) for sign in _MACRO_OR_CALL)


def wants(path: str, source: bytes) -> bool:
    return path.endswith(DEVICE_SUFFIXES) or holds_gpu_code(source)
