"""Let a worker reuse the memory of one block of rows for the next."""

import ctypes
import functools
import os
import platform

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h


@functools.cache
def reuse_freed_blocks() -> None:
    """Dask's default has glibc hand back all that is freed beyond 64 kB.

    Then every temporary array costs page faults, and a fit takes three times as long.
    Any other setting is the user's choice, and stays.
    """
    if os.environ.get("MALLOC_TRIM_THRESHOLD_") == "65536" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, 4 * 2**20)
        libc.mallopt(M_TRIM_THRESHOLD, 32 * 2**20)
