"""Arithmetic, logic, casts and activations."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

from ...graph.types import BOOL, F64
from ..registry import UnsupportedModel, dtype_of, operator
from ..values import Tensor, converted, erf, fixed, floats, np

UFUNCS = {
    **{name: name.lower() for name in ("Add", "Ceil", "Cos", "Cosh", "Equal", "Exp", "Expm1", "Floor", "Greater")},
    **{name: name.lower() for name in ("IsNaN", "Less", "Log", "Log1p", "Reciprocal", "Sign", "Sin", "Sinh", "Sqrt")},
    **{name: f"arc{name[1:]}" for name in ("Acos", "Acosh", "Asin", "Asinh", "Atan", "Atanh")},
    **{name: f"logical_{name.lower()}" for name in ("And", "Not", "Or", "Xor")},
    **{f"Bitwise{name}": f"bitwise_{name.lower()}" for name in ("And", "Not", "Or", "Xor")},
    **{"Abs": "absolute", "Mul": "multiply", "Neg": "negative", "Round": "rint", "Sub": "subtract", "Tan": "tan"},
    **{"GreaterOrEqual": "greater_equal", "LessOrEqual": "less_equal", "Tanh": "tanh", "Where": "where"},
}
FOLDS = {"Max": "maximum", "Min": "minimum", "Sum": "add"}


def _applying(name: str) -> Callable[..., Tensor]:
    return lambda *operands: getattr(np, name)(*operands)


def _folding(name: str) -> Callable[..., Tensor]:
    return lambda *operands: functools.reduce(getattr(np, name), operands)


def sigmoid(x: Tensor) -> Tensor:
    return 1 / (1 + np.exp(-x))


def softplus(x: Tensor) -> Tensor:
    return np.maximum(x, 0) + np.log1p(np.exp(-abs(x)))


def hard_sigmoid(x: Tensor, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return np.clip(alpha * x + beta, 0, 1)


ACTIVATIONS: dict[str, Callable[..., Tensor]] = {
    "Celu": lambda x, alpha: np.maximum(x, 0) + np.minimum(alpha * np.expm1(x / alpha), 0),
    "Elu": lambda x, alpha=1.0: np.where(x < 0, alpha * np.expm1(x), x),
    "Erf": erf,
    "HardSigmoid": hard_sigmoid,
    "HardSwish": lambda x: x * hard_sigmoid(x, 1 / 6),
    "LeakyRelu": lambda x, alpha=0.01: np.where(x < 0, alpha * x, x),
    "Mish": lambda x: x * np.tanh(softplus(x)),
    "PRelu": lambda x, slope: np.where(x < 0, slope * x, x),
    "Relu": lambda x: np.maximum(x, 0),
    "Selu": lambda x, alpha, gamma: gamma * np.where(x > 0, x, alpha * np.expm1(x)),
    "Shrink": lambda x, bias, lambd: converted(np.where(abs(x) > lambd, x - np.sign(x) * bias, 0), x.dtype),
    "Sigmoid": sigmoid,
    "Softplus": softplus,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Swish": lambda x, alpha: x * sigmoid(alpha * x),
    "ThresholdedRelu": lambda x, alpha=1.0: np.where(x > alpha, x, 0),
}
for _kind, _name in UFUNCS.items():
    operator(_kind)(_applying(_name))
for _kind, _name in FOLDS.items():
    operator(_kind)(_folding(_name))
for _kind, _activation in ACTIVATIONS.items():
    operator(_kind, widens=True)(_activation)


@operator("Gelu", widens=True, approximate=("none", "tanh"))
def gelu(x: Tensor, approximate: str) -> Tensor:
    if approximate == "tanh":
        # (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for a negative u.
        return x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3))
    return 0.5 * x * (1 + erf(x * math.sqrt(0.5)))


@operator("Mean", widens=True)
def mean(*operands: Tensor) -> Tensor:
    return functools.reduce(np.add, operands) / len(operands)


@operator("Div")
def divide(a: Tensor, b: Tensor) -> Tensor:
    if a.dtype.kind == "f":
        return a / b
    quotient = a // b
    return quotient + ((quotient < 0) & (quotient * b != a))


@operator("Mod", fmod=(0, 1))
def modulo(a: Tensor, b: Tensor, fmod: int) -> Tensor:
    return np.fmod(a, b) if fmod else a % b


@operator("Pow")
def power(x: Tensor, y: Tensor) -> Tensor:
    if x.dtype.kind == "f":
        # A narrow float would round a large odd exponent to an even one.
        work = x.dtype if y.dtype.kind == "f" and y.dtype.itemsize <= x.dtype.itemsize else F64
        return converted(converted(x, work) ** converted(y, work), x.dtype)
    if y.dtype.kind == "f":
        return (x.astype(F64) ** y).astype(x.dtype)
    # A negative power truncates to zero, except that of 1 or -1.
    return np.where((y < 0) & (abs(x) != 1), 0, x ** converted(np.where(y < 0, y & 1, y), x.dtype))


@operator("BitShift", direction=("LEFT", "RIGHT"))
def bit_shift(x: Tensor, y: Tensor, direction: str) -> Tensor:
    return x << y if direction == "LEFT" else x >> y


@operator("IsInf")
def is_infinite(x: Tensor, detect_negative: int, detect_positive: int) -> Tensor:
    return np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive))


@operator("Clip")
def clip(x: Tensor, low: Tensor = None, high: Tensor = None) -> Tensor:
    x = x if low is None else np.maximum(x, low)
    return x if high is None else np.minimum(x, high)


@operator("Identity")
def identity(x: Tensor) -> Tensor:
    return x


# `saturate` and `round_mode` are about 8-bit floats, which are refused.
@operator("Cast")
def cast(x: Tensor, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return converted(x, dtype_of(to))


@operator("CastLike")
def cast_like(x: Tensor, like: Tensor, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return converted(x, like.dtype)


@operator("BitCast")
def bit_cast(x: Tensor, to: int) -> Tensor:
    if dtype_of(to).itemsize != x.dtype.itemsize:
        raise ValueError(f"BitCast needs types of one width, not {x.dtype} and {dtype_of(to)}")
    return np.asarray(x).view(dtype_of(to))


@operator("Dropout")
def dropout(x: Tensor, ratio: Tensor = None, training_mode: Tensor = None, seed: int = 0) -> tuple[Tensor, Tensor]:
    if any(fixed(training_mode)) and (ratio is None or any(fixed(np.not_equal(*floats(ratio), 0)))):
        raise UnsupportedModel("Dropout in training mode draws random numbers. Export the model for inference.")
    return x, np.ones(x.shape, BOOL)
