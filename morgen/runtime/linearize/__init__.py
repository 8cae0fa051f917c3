"""From kernels and rows to a linearised problem: dense, by channel or by group."""
