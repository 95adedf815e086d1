"""Arrays next to memory that may not be touched, so that an access outside one ends the process."""

import ctypes
import mmap

import numpy as np
from numpy.lib.array_utils import byte_bounds

_protect = ctypes.CDLL(None, use_errno=True).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def guarded(array: np.ndarray, at_end: bool, protects: bool = True) -> np.ndarray:
    """A copy with the same strides, between protected pages. It touches the one after it, or else the one before.

    An array that spans whole pages touches both. Its `base` is all the memory between them.
    """
    low, high = byte_bounds(array) if array.size else (array.ctypes.data,) * 2
    length = max(-(-(high - low) // mmap.PAGESIZE), 1) * mmap.PAGESIZE
    pages = mmap.mmap(-1, length + 2 * mmap.PAGESIZE)
    memory = np.frombuffer(pages, np.uint8, length, mmap.PAGESIZE)
    for page in (memory.ctypes.data - mmap.PAGESIZE, memory.ctypes.data + length):
        if protects and _protect(page, mmap.PAGESIZE, 0):
            raise OSError(ctypes.get_errno(), "mprotect failed")
    memory[:] = 1
    offset = array.ctypes.data - low + (length - (high - low) if at_end else 0)
    twin = np.ndarray(array.shape, array.dtype, memory, offset, array.strides if array.size else None)
    twin[...] = array
    return twin
