"""From a kernel to machine code: the vector language, targets, LLVM and the cache."""
