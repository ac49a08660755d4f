"""One module for each command. Its docstring is its summary, `define` adds its flags, and `run` runs it.

All of them load for `--help`, so they import what is heavy (NumPy, protobuf, LLVM) inside their functions.
"""
