"""The table of scalar operations. One that shares a name with a ufunc means what the ufunc means.

All operands have one dtype, of a kind listed in the row, except for the condition of `where`. The tracer writes
f16 and complex arithmetic in terms of f32 and f64, so here "f" means those two.
"""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ScalarOp:
    name: str
    arity: int
    kinds: str
    cost: int = 1  # Roughly in vector instructions; fusion and the threshold for threads weigh it.


ANY = "biufc"

SCALAR_OPS = {
    op.name: op
    for op in (
        ScalarOp("cast", 1, ANY),
        ScalarOp("bitcast", 1, "iuf", 0),
        ScalarOp("where", 3, ANY),
        ScalarOp("complex", 2, "f", 0),
        ScalarOp("real", 1, "c", 0),
        ScalarOp("imag", 1, "c", 0),
        ScalarOp("add", 2, "iuf"),
        ScalarOp("subtract", 2, "iuf"),
        ScalarOp("multiply", 2, "iuf"),
        ScalarOp("divide", 2, "f", 8),
        ScalarOp("floor_divide", 2, "iuf", 16),
        ScalarOp("remainder", 2, "iuf", 16),
        ScalarOp("fmod", 2, "iuf", 16),
        ScalarOp("power", 2, "iuf", 60),
        # `np.power` with one exponent for all elements: common exponents are tested for, and 0.5 means `sqrt`.
        ScalarOp("power_by_scalar", 2, "f", 30),
        ScalarOp("negative", 1, "iuf"),
        ScalarOp("absolute", 1, "iuf"),
        ScalarOp("maximum", 2, "iuf"),
        ScalarOp("minimum", 2, "iuf"),
        ScalarOp("fmax", 2, "f"),
        ScalarOp("fmin", 2, "f"),
        ScalarOp("copysign", 2, "f"),
        ScalarOp("signbit", 1, "f"),
        ScalarOp("floor", 1, "f"),
        ScalarOp("ceil", 1, "f"),
        ScalarOp("trunc", 1, "f"),
        ScalarOp("rint", 1, "f"),
        ScalarOp("less", 2, "biuf"),
        ScalarOp("less_equal", 2, "biuf"),
        ScalarOp("equal", 2, "biuf"),
        ScalarOp("not_equal", 2, "biuf"),
        ScalarOp("bitwise_and", 2, "biu"),
        ScalarOp("bitwise_or", 2, "biu"),
        ScalarOp("bitwise_xor", 2, "biu"),
        ScalarOp("invert", 1, "biu"),
        ScalarOp("left_shift", 2, "iu"),
        ScalarOp("right_shift", 2, "iu"),
        ScalarOp("bitwise_count", 1, "iu", 2),
        # Python's ints never wrap, so arithmetic on them is checked.
        ScalarOp("add_overflows", 2, "i"),
        ScalarOp("subtract_overflows", 2, "i"),
        ScalarOp("multiply_overflows", 2, "i"),
        # An index and a length: the index, counted from the end if it is negative.
        ScalarOp("from_end", 2, "i"),
        ScalarOp("sqrt", 1, "f", 10),
        ScalarOp("hypot", 2, "f", 20),
        ScalarOp("arctan2", 2, "f", 40),
        *(ScalarOp(name, 1, "f", 16) for name in ("exp", "exp2", "expm1", "log", "log2", "log10", "log1p")),
        *(ScalarOp(name, 1, "f", 24) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "cbrt", "erf")),
        *(ScalarOp(name, 1, "f", 32) for name in ("arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh")),
    )
}
