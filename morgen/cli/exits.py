"""Exit codes, on which users' scripts depend."""

CHECK_FAILED = 1
BAD_INPUT = 2  # as click has it for a bad option
NOT_CONVERGED = 3
INTERRUPTED = 130
