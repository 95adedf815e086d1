"""NumPy's functions, written on the tracer's primitives. Importing a module here registers its functions."""
from . import reductions, statistics, ufuncs  # noqa: F401
from . import called, effects, fourier, lapack, refusals, sorting  # noqa: F401
from . import einsum, elementwise, products, python_math, signals  # noqa: F401
from . import attributes, creation, indexing, joining, matrices, putting, ranges, repeating, searching, shapes  # noqa: F401
