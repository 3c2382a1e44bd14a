"""Tells glibc's allocator when to keep freed memory. Other allocators are left alone."""

import ctypes
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # as malloc.h numbers them
_LARGEST_REUSED, _MOST_KEPT = 32 << 20, 128 << 20


def reuse_freed_memory() -> None:
    """For the whole process. Otherwise every chunk has the system clear its pages anew."""
    if _GLIBC:
        _GLIBC.mallopt(_MMAP_THRESHOLD, _LARGEST_REUSED)
        _GLIBC.mallopt(_TRIM_THRESHOLD, _MOST_KEPT)


def return_freed_memory() -> None:
    """What a thread has freed stays with that thread, where no later stage can use it."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
