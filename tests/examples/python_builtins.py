"""Python's builtins, and the few functions of its library that tracing knows, on traced values."""

import copy
import dataclasses
import operator

from . import Example


@dataclasses.dataclass(frozen=True)
class Interval:
    low: object
    high: object


class Pair:
    def __init__(self, low, high):
        self.low, self.high = low, high


class Widened(Pair):
    def __init__(self, low, high):
        super().__init__(low - 1, high + 1)
        object.__setattr__(self, "middle", low + high)


def through_objects(x, y):
    wide, plain = Widened(x, y), dataclasses.replace(Interval(x, x), high=y)
    return wide.low, wide.middle, plain.high, issubclass(type(wide), Pair), type(x) is type(y)


def changes_a_deep_copy(x):
    nest = copy.deepcopy({"rows": [x]})
    nest["rows"][0] += 1
    return nest


EXAMPLES = [
    Example([len, range], lambda x: (x * len(x), len(range(1, len(x), 3))), "i64[n, ...]"),
    Example(len, lambda x: len(x), "f32[...]"),
    Example(bool, lambda x, a: (bool(x), bool(a)), "any, float"),
    Example(int, lambda x, a: (int(x), int(a)), "real in -999:999, float in -1e9:1e9"),
    Example([float, complex], lambda x, k: (float(x), float(k), complex(x), complex(k, x)), "real, int"),
    Example(complex, lambda x: complex(x), "u64 in 2**63:2**64"),
    Example(operator.index, lambda x: operator.index(x), "real in -99:99"),
    Example([min, max], lambda x: (min(x), max(x)), "real[n]", zero_signs=False),
    Example([min, max], lambda a, b, k: (min(a, b), max([a, b], key=abs), max(k, 3, -k)), "float, float, int"),
    Example(sum, lambda x: (sum(x), sum([x, x], 1)), "integer[n + 1, ...]"),
    Example([any, all], lambda x, a: (any(x), all(x), any([a > 0, a < -1]), all([a, True])), "any[n], float"),
    Example([str, repr, format], lambda x: (str(x), repr(x), format(x.sum(), ">9")), "integer[n]", largest=5),
    Example([type, super, issubclass, object.__setattr__, dataclasses.replace], through_objects, "f32[n], f32[n]"),
    Example(copy.copy, lambda x: (copy.copy(x), copy.copy([x])[0]), "number[...]"),
    Example(getattr, lambda x: (getattr(x, "T"), getattr(x, "absent", 3)), "any[n, m]"),  # noqa: B009
    Example(copy.deepcopy, changes_a_deep_copy, "number[...]"),
]
