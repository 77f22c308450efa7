"""Compiles kernels before and after a patch. It runs in a process of its own, perhaps in another Python.

So it imports nothing of int64bot's but its own modules, and keeps to what Python 3.10 has.
"""
