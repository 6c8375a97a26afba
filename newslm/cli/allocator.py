"""Allocator settings for the command's own process. The library never changes them."""

import ctypes
import platform
from functools import cache

_M_TOP_PAD, _M_MMAP_THRESHOLD = -2, -3  # from glibc's malloc.h


@cache
def keep_freed_memory() -> None:
    """Make glibc retain 128 MiB of freed memory per arena.

    By default it returns each step's tensors to the kernel, and the resulting page faults take up
    to a quarter of the next step. PyTorch has a caching allocator only for GPUs.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)  # glibc's maximum
        mallopt(_M_TOP_PAD, 128 * 2**20)
