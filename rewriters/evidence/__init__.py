"""What `verify` and `repro` need to know of Triton and C++. Nothing here starts a process."""
