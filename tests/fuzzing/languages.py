"""Small languages for `statements.py`. Each name keeps one type, so that any sentence of them is a valid program."""

from typing import NamedTuple


class Language(NamedTuple):
    parameters: tuple[tuple[str, str], ...]
    starts: dict[str, str]  # Each variable's first value, which may name those before it.
    results: tuple[str, ...]
    # Each name in braces is a kind of phrase. A kind's first phrase has none of its own kind, which ends a recursion.
    phrases: dict[str, tuple[str, ...]]
    has_ties: bool = False  # Whether it has views that compiled code holds as copies, and keeps in step or refuses.


_SCALAR_PHRASES = {
    "list": ("[]", "[1]"),
    "count": ("a", "b", "c") * 4 + ("state['k']", "pair[1]"),
    "flag": ("done", "seen"),
    "small": ("0", "1", "2", "3"),
    "place": ("{index} % len(x)", "{index} % len(x)", "{int} % len(x)", "{small}", "-1"),
    "int": (
        "{count}",
        "{count}",
        "{count}",
        "{index}",
        "{small}",
        "int(x[{place}] % 7)",
        "({int} + {int}) % 11",
        "({int} - {int})",
        "{int} * {int} % 7",
        "{int} // 2",
        "min({int}, {int})",
        "max({int}, {int})",
        "abs({int})",
        "({int} if {test} else {int})",
        "({int} or {int})",
        "int({test})",
        "len(x)",
        "{call}",
        "sum(1 for v in x[:4] if v > {count})",
    ),
    "test": (
        "{flag}",
        "not {flag}",
        "{int} < {int}",
        "{int} == {int}",
        "0 <= {int} < {int}",
        "{int} in (1, 2, {count})",
        "bool(x[{place}] > {small})",
        "bool(t % 2)",
        "s > {small}",
        "({test} and {test})",
        "({test} or {test})",
        "any(v < {small} for v in y[:3])",
    ),
    "range": ("{small}", "p", "len(x)", "{int} % 5", "1, {int} % 6", "{int} % 5, -1, -1", "0, len(x), 3"),
    "for": (
        "{new} in range({range})",
        "{new} in range({range})",
        "{new}, t in enumerate(x[:5])",
        "{new} in (0, 2)",
        "{count}, {new} in zip(range(4), range({range}))",
    ),
    "while": (
        "while {new} < 6 and {test}:\n    {new} += 1",
        "while {new} < 6 and {test}:\n    {new} += 1",
        "while ({new} := {new} + 1) < 6 and {test}:",
        "while True:\n    {new} += 1\n    if {new} > 4:\n        break",
    ),
    "statement": (
        "{count} = ({int}) % 13",
        "{count} = ({int}) % 13",
        "{count} += 1",
        "{count} = {small}",
        "a, b = b, a",
        "b, c = divmod({int}, 3)",
        "{flag} = True",
        "{flag} = {test}",
        "s += float(y[{place}])",
        "s = s / 2 + {int}",
        "t = x[{place}]",
        "t += {int}",
        "x[{place}] = {int}",
        "x[{place}] += t % 5",
        "y[{place}] = s",
        "x[0], x[{place}] = x[-1], x[0]",
        "y[: {int}] += 1",
        "out.append({int})",
        "assert {int} != 7",
        "if {test} or p < 5:\n    late = {int}\n{count} = late % 13",
    ),
}
SCALARS = Language(
    (("int64", "n"), ("float64", "n")),
    {"a": "p", "b": "0", "c": "3", "done": "False", "seen": "p > 2", "s": "0.0", "t": "x.sum()"}
    | {"out": "{list}", "state": "dict(k=1)", "pair": "[0, p]"},
    ("a", "b", "c", "done", "seen", "s", "t", "len(out)", "sum(out)", "max(out)", "state['k']", "pair[1]"),
    _SCALAR_PHRASES,
)

_NAME_PHRASES = {
    "small": _SCALAR_PHRASES["small"],
    "while": _SCALAR_PHRASES["while"],
    "for": ("{new} in range(p)", "{new} in range(len(x))", "{new} in range(2)"),
    "test": ("{grid}[0, 0].real > {small}", "{index} % 2", "total.imag < {small}", "({test} and {test})"),
    "grid": ("u", "v", "w") * 3 + ("held[0]", "x"),
    "name": ("u", "v", "w") * 3 + ("held[0]",),
    "first": ("x", "y", "x + 1", "y.copy()", "np.zeros_like(x)"),
    "value": ("{grid}", "{grid}", "{grid} + {grid}", "{grid}.copy()", "{grid}[::-1]", "{value} if {test} else {value}"),
    "statement": (
        "{name} = {value}",
        "{name} = {value}",
        "u, v = v, u",
        "u, v, w = v, w, u",
        "u += 1\nu, v = v, u\ntotal += w[-1, 0]",
        "{name} += 1",
        "{name} -= {grid}",
        "{grid}[...] = {value}",
        "{grid}[1:] += {grid}[:-1]",
        "{grid}[-1, 0] = total + 1",
        "total += np.sum({grid})",
        "total += {grid}[-1, 0]",
    ),
}
NAMES = Language(
    (("complex128", "nm"),) * 2,
    {"u": "{first}", "v": "{first}", "w": "({first}, u, v)[{small} % 3]", "held": "[w]", "total": "np.complex128(0)"},
    ("total", "total", "u", "v", "w", "u + 0", "v + 0", "w + 0"),
    _NAME_PHRASES,
)
TIES = NAMES._replace(
    starts=NAMES.starts | {"flat": "{flattened}", "part": "{parted}"},
    results=(*NAMES.results, "flat", "flat + 0", "part + 0"),
    phrases=_NAME_PHRASES
    | {
        "flattened": ("{grid}.ravel()",) * 3
        + ("{grid}.reshape(-1)", "{grid}.T.ravel()", "{grid}[::-1, ::-1].reshape(-1)"),
        "parted": ("{grid}.real", "{grid}.imag", "{grid}[::-1].real"),
        "statement": (
            *_NAME_PHRASES["statement"],
            "flat = {flattened}",
            "part = {parted}",
            "flat[-1] += 2",
            "part[0] += 2",
            "{flattened}[0] = 7",
            "{parted}.ravel()[0] = 7",
            "{parted}.reshape(-1)[-1] = 7",
            "total += np.sum(flat)",
            "total += np.sum(part)",
            "{name} = flat.reshape(x.shape)",
        ),
    },
    has_ties=True,
)
