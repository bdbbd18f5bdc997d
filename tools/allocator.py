"""Keeps freed memory in the process, where training on a CPU would otherwise wait for pages."""

import ctypes
import importlib.util
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from glibc's malloc.h


def keep_freed_memory() -> None:
    """Call before any thread starts. It does nothing off glibc, or beside an accelerator's plugin.

    XLA allocates a step's activations anew each time. glibc hands a block that large straight
    back to the kernel, which must then zero every page of it again.
    """
    if platform.libc_ver()[0] != "glibc" or any(
        map(importlib.util.find_spec, ("jax_plugins", "libtpu"))
    ):
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_M_ARENA_MAX, 1)  # only the main arena can hold a block over 64 MB
    mallopt(_M_MMAP_MAX, 0)
    mallopt(_M_TRIM_THRESHOLD, -1)
