"""CUDA source in Python strings, which CuPy or PyTorch compiles at run time."""
