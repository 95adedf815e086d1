"""`math`, `cmath`, `round` and `pow` on Python numbers and NumPy scalars."""

import cmath
import math

from . import Example


def each(module, names, arguments, **options):
    functions = [getattr(module, name) for name in names.split()]
    return Example(functions, lambda *values: [function(*values) for function in functions], arguments, **options)


EXAMPLES = [
    each(math, "fabs degrees radians isnan isinf isfinite modf frexp", "float"),
    each(math, "sqrt", "real"),
    each(math, "sqrt", "float"),
    each(math, "exp exp2 expm1 sinh cosh", "float in -400:900", exact=False),
    each(math, "sin cos tan tanh atan asinh cbrt erf", "real", exact=False),
    each(math, "asin acos atanh", "float in -1.2:1.2", exact=False),
    each(math, "log log2 log10 log1p acosh", "float in -2:30", exact=False),
    each(math, "log log2 log10", "int in -1:1001"),
    each(math, "log", "float in -1:9, int in 0:5", exact=False),
    each(math, "atan2 hypot pow", "float in -3:3, real in -3:3", exact=False),
    each(math, "copysign fmod isclose", "float, float"),
    each(math, "floor ceil trunc", "float in -1e9:1e9"),
    each(math, "floor ceil", "real in -99:99"),
    each(math, "floor isqrt", "int in -2:2**62"),
    each(math, "gcd lcm", "int in -99:99, integer in 0:99"),
    each(math, "factorial", "int in -1:20", traces=None),
    each(math, "comb perm", "integer in 0:12, integer in 0:12"),
    each(math, "erfc gamma lgamma ulp", "float in -3:9"),
    each(math, "nextafter remainder", "float, float"),
    each(math, "ldexp", "float, int in -9:9"),
    each(math, "fsum", "real[n]"),
    each(math, "dist", "floating[n], floating[n]"),
    Example(math.dist, lambda a, b: math.dist((a, 1), (2, b)), "float, real", exact=False),
    Example(math.fsum, lambda a, b: math.fsum(x * 2 for x in (a, b)), "float, float"),
    Example(math.prod, lambda x: (math.prod(x.shape), math.prod(x.shape[1:], start=2.0)), "f32[n, m]"),
    Example(round, lambda x, d: (round(x), round(x, d), round(d), round(d * 17, -1)), "float in -999:999, int in -2:4"),
    Example(pow, lambda a, b: (pow(a, 2), pow(a, b, 7), divmod(a, b), abs(a)), "int in -9:9, int in 0:9"),
    each(cmath, "isnan isinf isfinite", "complex"),
    each(cmath, "phase sqrt exp log log10 sin cos tan sinh cosh", "complex in -3:3", exact=False),
    each(cmath, "polar tanh asin acos atan asinh acosh atanh", "complex in -3:3"),
    each(cmath, "rect", "float, float"),
]
