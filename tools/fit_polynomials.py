"""Fits the polynomials of the vector math, and writes them to tracedsl/codegen/math/coefficients.py.

Run as `python tools/fit_polynomials.py`. It prints the worst error of each fit, in ULP of its element.
"""

import itertools
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mpmath as mp
import numpy as np

mp.mp.dps = 70
OUTPUT = Path(__file__).parent.parent / "tracedsl" / "codegen" / "math" / "coefficients.py"
PRECISION = {"float": 24, "double": 53}
GRID_POINTS = 400
# In ULP, at pi / 2. The sine is clamped to 1, so erring upwards makes its peaks exact in spite of rounding.
SINE_LIFT = 0.8
ERF_PIECES = {"float": (17 / 64, 5), "double": (13 / 32, 13)}  # The width of a piece, and its degree.


@dataclass(frozen=True)
class Fit:
    """`offset(x) + factor(x) * P(x)` approximates `function(x)` with the least relative error."""

    meaning: str
    function: Callable
    low: float
    high: float
    degrees: dict
    offset: Callable = lambda x: 0
    factor: Callable = lambda x: 1
    scale: Callable | None = None  # What the error is relative to, if not the function.


def of_square(function):
    """An odd function over its argument, in terms of the argument's square."""
    return lambda z: function(mp.sqrt(z)) / mp.sqrt(z)


def one(x):
    return 1


def same(x):
    return x


def square(x):
    return x * x


def both(single, double):
    return {"float": single, "double": double}


def erf_fit(high, degrees):
    def scale(x):
        # Far out the error hardly matters, but the polynomial must still be near enough for erf to round to 1.
        return min(mp.erf(x) / mp.erfc(x), 2 ** (PRECISION[next(iter(degrees))] - 4))

    meaning = "-log(erfc(x)) = x + x P(x)"
    return Fit(meaning, lambda x: -mp.log(mp.erfc(x)), 0, high, degrees, same, same, scale)


HALF_LN2 = 0.3467
ATANH = of_square(lambda s: 2 * mp.atanh(s / 2))
FITS = [
    ("EXP", Fit("exp(r) = 1 + r P(r)", mp.exp, -HALF_LN2, HALF_LN2, both(4, 9), one, same)),
    ("EXP2", Fit("2**r = 1 + r P(r)", lambda r: 2**r, -0.5, 0.5, both(4, 9), one, same)),
    ("EXPM1", Fit("expm1(r) = r + r**2 P(r)", mp.expm1, -HALF_LN2, HALF_LN2, both(4, 10), same, square)),
    ("SINH", Fit("sinh(r) / r = 1 + z P(z)", of_square(mp.sinh), 0, HALF_LN2**2, both(1, 4), one, same)),
    ("COSH", Fit("cosh(r) = 1 + z P(z)", lambda z: mp.cosh(mp.sqrt(z)), 0, HALF_LN2**2, both(2, 4), one, same)),
    ("COTH", Fit("r / tanh(r) = 1 + z P(z)", lambda z: 1 / of_square(mp.tanh)(z), 0, 0.0301, both(1, 4), one, same)),
    ("LOG1P", Fit("log1p(r) / r = 1 + r P(r)", lambda r: mp.log1p(r) / r, -1 / 32, 1 / 32, both(2, 7), one, same)),
    ("ATANH", Fit("2 atanh(r / 2) / r = 1 + z P(z)", ATANH, 0, 0.16, both(2, 6), one, same)),
    ("SIN", Fit("sin(r) / r = 1 + z P(z)", of_square(mp.sin), 0, 1.6**2, both(3, 7), one, same)),
    ("COT", Fit("r / tan(r) = 1 + z P(z)", lambda z: 1 / of_square(mp.tan)(z), 0, 0.82**2, both(3, 8), one, same)),
    ("ARCSIN", Fit("arcsin(r) / r = 1 + z P(z)", of_square(mp.asin), 0, 0.25, both(4, 11), one, same)),
    ("ARCTAN", Fit("arctan(r) / r = 1 + z P(z)", of_square(mp.atan), 0, 1, both(7, 18), one, same)),
    ("INVERSE_CBRT", Fit("1 / cbrt(m) = P(m), a first guess", lambda m: 1 / mp.cbrt(m), 0.7, 1.5, both(5, 5))),
    ("ERF", erf_fit(4, {"float": 8})),
    ("ERF", erf_fit(6, {"double": 23})),
    ("SHORT_ATANH", Fit("As ATANH, in f64 for an f32 result", ATANH, 0, 0.16, {"double": 3}, one, same)),
    ("SHORT_EXP2", Fit("As EXP2, in f64 for an f32 result", lambda r: 2**r, -0.5, 0.5, {"double": 5}, one, same)),
    (
        "LONG_ATANH",
        Fit("2 atanh(r / 2) / r = 1 + z / 12 + z**2 P(z)", ATANH, 0, 0.16, {"double": 7}, lambda z: 1 + z / 12, square),
    ),
    ("LONG_EXP", Fit("As EXP, to a small part of an ULP", mp.exp, -HALF_LN2, HALF_LN2, {"double": 10}, one, same)),
]


def alternating_peaks(errors, count):
    """The positions of `count` extremes of alternating sign, the largest among them."""
    runs = itertools.groupby(range(len(errors)), key=lambda k: errors[k] > 0)
    peaks = [max(run, key=lambda k: abs(errors[k])) for _, run in runs]
    while len(peaks) > count:
        peaks.pop(0 if abs(errors[peaks[0]]) < abs(errors[peaks[-1]]) else -1)
    return peaks


def minimax(fit, degree):
    """Remez's exchange on a fixed grid. Returns the coefficients, lowest first, and the largest error."""
    middle, radius = mp.mpf(fit.high + fit.low) / 2, mp.mpf(fit.high - fit.low) / 2
    grid = [middle - radius * mp.cospi(mp.mpf(k + 0.5) / GRID_POINTS) for k in range(GRID_POINTS)]
    targets = [(fit.function(x) - fit.offset(x)) / fit.factor(x) for x in grid]
    weights = [abs(fit.factor(x) / (fit.scale or fit.function)(x)) for x in grid]
    peaks = [int((k + 0.4) * GRID_POINTS / (degree + 2)) for k in range(degree + 2)]
    for _ in range(40):
        rows = [
            [grid[k] ** power for power in range(degree + 1)] + [(-1) ** row / weights[k]]
            for row, k in enumerate(peaks)
        ]
        *coefficients, level = mp.lu_solve(mp.matrix(rows), mp.matrix([targets[k] for k in peaks]))
        errors = [(mp.polyval(coefficients[::-1], x) - y) * weight for x, y, weight in zip(grid, targets, weights)]
        worst = max(map(abs, errors))
        if worst < 1.001 * abs(level):
            return coefficients, worst
        peaks = alternating_peaks(errors, degree + 2)
    raise ArithmeticError(f"no convergence for {fit.meaning}")


def erf_pieces(element):
    """For each power of r, its coefficient in each piece. The constant terms are erf's values, rounded first."""
    width, degree = ERF_PIECES[element]
    pieces = []
    for centre in (k * width for k in range(16)):
        value = float(rounded(mp.erf(centre), element))
        low = -width / 2 if centre else 0
        fit = Fit("erf", lambda r, c=centre: mp.erf(c + r), low, width / 2, {}, lambda r, c=centre: mp.erf(c), same)
        pieces.append([value, *minimax(fit, degree - 1)[0]])
    return list(zip(*pieces))


def rounded(number, element):
    return np.float32(number) if element == "float" else float(number)


def listed(numbers, element, indent):
    text = ", ".join(str(rounded(number, element)) for number in numbers) + ","
    inner = " " * (indent + 4)
    return "(\n" + textwrap.fill(text, 120, initial_indent=inner, subsequent_indent=inner) + "\n" + " " * indent + "),"


def main():
    lines = [
        '"""Minimax polynomials by element, lowest power first. tools/fit_polynomials.py produces this file.\n',
        'In the formulas, z is r**2.\n"""\n',
        "# fmt: off",
    ]
    for name, group in itertools.groupby(FITS, key=lambda row: row[0]):
        fits = [fit for _, fit in group]
        lines.append(f"{name} = {{  # {fits[0].meaning}")
        for fit in fits:
            for element, degree in fit.degrees.items():
                coefficients, error = minimax(fit, degree)
                if name == "SIN":
                    coefficients[-1] += SINE_LIFT * 2 ** -PRECISION[element] / (mp.pi / 2) ** (2 * degree + 3)
                print(f"{name:14}{element:8}degree {degree:2}  {float(error) * 2 ** PRECISION[element]:.3g} ULP")
                lines.append(f'    "{element}": {listed(coefficients, element, 4)}')
        lines.append("}")
    lines.append(
        f"ERF_PIECE_WIDTH = { {element: width for element, (width, _) in ERF_PIECES.items()} }".replace("'", '"')
    )
    lines.append("ERF_PIECES = {  # erf(k * width + r) = P[k](r), as a row for each power with an entry for each k")
    for element in ERF_PIECES:
        rows = [f"        {listed(row, element, 8)}" for row in erf_pieces(element)]
        lines += [f'    "{element}": (', *rows, "    ),"]
    OUTPUT.write_text("\n".join([*lines, "}", ""]))


if __name__ == "__main__":
    main()
