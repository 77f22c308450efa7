"""Which Python files hold GPU code, told without a parser."""


def may_define_kernels(source: bytes) -> bool:
    decorated = b"jit" in source and (b"triton" in source or b"gluon" in source or b"tl." in source)
    return decorated or b"tl.load(" in source or b"tl.store(" in source


def holds_cuda(source: bytes) -> bool:
    return b"__global__" in source


def wants(path: str, source: bytes) -> bool:
    return may_define_kernels(source) or b"import triton" in source or holds_cuda(source)
