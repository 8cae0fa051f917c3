"""From kernels to a module: assemble, write and load it."""
