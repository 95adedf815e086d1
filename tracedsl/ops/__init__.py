"""NumPy's functions, written on the tracer's primitives. Importing a module here registers its functions."""
from . import reductions, statistics, ufuncs  # noqa: F401
from . import callbacks, called, effects, fourier, lapack, passing, refusals, sorting  # noqa: F401
from . import einsum, elementwise, products, python_math, signals  # noqa: F401
from . import attributes, counting, creation, indexing, joining, matrices, putting, ranges, repeating, searching, shapes  # noqa: F401
