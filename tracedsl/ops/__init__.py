"""NumPy's functions, written on the tracer's primitives. Importing a module here registers its functions."""
from . import reductions, statistics, ufuncs  # noqa: F401
