"""The front end for CUDA, HIP and the C++ around them."""
