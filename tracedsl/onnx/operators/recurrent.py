"""RNN, GRU and LSTM. The inputs of all steps are projected in one product, and a loop does the rest."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from ..registry import operator
from ..values import Int, Tensor, np
from .control import iterate
from .elementwise import ACTIVATIONS
from .layers import matmul

Activation = Callable[[Tensor], Tensor]
# Takes the direction's number, its activations, the projected input, and the state. Returns the new state.
Cell = Callable[..., list[Tensor]]
_NAMED = ("Elu", "HardSigmoid", "LeakyRelu", "Relu", "Sigmoid", "Softplus", "Softsign", "ThresholdedRelu")
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{name: ACTIVATIONS[name] for name in _NAMED},
    "Affine": lambda x, alpha, beta: alpha * x + beta,
    "ScaledTanh": lambda x, alpha, beta: alpha * np.tanh(beta * x),
    "Tanh": lambda x: np.tanh(x),
}
_CHOICES: dict[str, Any] = {"activations": _FUNCTIONS, "direction": ("forward", "reverse", "bidirectional")}


def _activations(names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]) -> list[Activation]:
    """Each function takes from the lists only the parameters that it has."""
    lists, found = {"alpha": list(alphas), "beta": list(betas)}, list[Activation]()
    for function in map(_FUNCTIONS.__getitem__, names):
        taken = {key: lists[key].pop(0) for key in inspect.signature(function).parameters if lists.get(key)}
        found.append(functools.partial(function, **taken))
    return found


def _recur(
    cell: Cell,
    usual: list[str],
    inputs: Sequence[Tensor],
    starts: Sequence[Tensor],
    *,
    direction: str,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    hidden_size: int = 0,
    layout: int = 0,
) -> list[Tensor]:
    """All the hidden states, and then each part of the last state."""
    x, w, r, bias, lengths = inputs
    x, *starts = (part.swapaxes(0, 1) if layout and part is not None else part for part in (x, *starts))
    functions = _activations(activations or usual * 2, activation_alpha, activation_beta)

    def run(side: int, order: int) -> list[Tensor]:
        def trip(_: Int, state: Sequence[Tensor], rows: Sequence[Tensor]) -> tuple[bool, list[Tensor]]:
            new = cell(side, functions[side * len(usual) :], rows[0], *state)
            if lengths is None:
                return True, [*new, new[0]]
            alive = rows[1] < lengths[:, None]
            return True, [*(np.where(alive, a, b) for a, b in zip(new, state)), np.where(alive, new[0], 0)]

        projected = matmul(x, w[side].T) + (0 if bias is None else bias[side, : w.shape[1]])
        state = [np.zeros((x.shape[1], r.shape[2]), x.dtype) if start is None else start[side] for start in starts]
        *state, hidden = iterate(x.shape[0], None, trip, state, [projected[::order], np.arange(x.shape[0])[::order]])
        return [hidden[::order], *state]

    orders = {"forward": [1], "reverse": [-1], "bidirectional": [1, -1]}[direction]
    hidden, *last = zip(*(run(side, order) for side, order in enumerate(orders)))
    y = np.stack(hidden, 1)
    return [np.moveaxis(y, 2, 0) if layout else y, *(np.stack(part, layout) for part in last)]


def _gates(x: Tensor, count: int) -> list[Tensor]:
    width = x.shape[-1] // count
    return [x[..., k * width : (k + 1) * width] for k in range(count)]


def _recurrent_bias(bias: Tensor, side: int, count: int) -> list[Any]:
    return [0] * count if bias is None else _gates(bias[side], 2 * count)[count:]


def _clipped(x: Tensor, clip: float | None) -> Tensor:
    return x if clip is None else np.clip(x, -clip, clip)


def _filled(inputs: Sequence[Tensor], count: int) -> list[Tensor]:
    return [*inputs, *[None] * (count - len(inputs))]


@operator("RNN", widens=True, **_CHOICES)
def rnn(*inputs: Tensor, clip: float | None = None, **options: Any) -> list[Tensor]:
    x, w, r, bias, lengths, start = _filled(inputs, 6)

    def cell(side: int, f: Sequence[Activation], given: Tensor, h: Tensor) -> list[Tensor]:
        return [f[0](_clipped(given + h @ r[side].T + _recurrent_bias(bias, side, 1)[0], clip))]

    return _recur(cell, ["Tanh"], (x, w, r, bias, lengths), [start], **options)


@operator("GRU", widens=True, **_CHOICES)
def gru(*inputs: Tensor, linear_before_reset: int, clip: float | None = None, **options: Any) -> list[Tensor]:
    x, w, r, bias, lengths, start = _filled(inputs, 6)

    def cell(side: int, f: Sequence[Activation], given: Tensor, h: Tensor) -> list[Tensor]:
        *gates, (own, weights, offset) = zip(_gates(given, 3), _gates(r[side].T, 3), _recurrent_bias(bias, side, 3))
        update, reset = (f[0](_clipped(a + h @ m + b, clip)) for a, m, b in gates)
        past = reset * (h @ weights + offset) if linear_before_reset else (reset * h) @ weights + offset
        return [(1 - update) * f[1](_clipped(own + past, clip)) + update * h]

    return _recur(cell, ["Sigmoid", "Tanh"], (x, w, r, bias, lengths), [start], **options)


@operator("LSTM", widens=True, **_CHOICES)
def lstm(*inputs: Tensor, input_forget: int, clip: float | None = None, **options: Any) -> list[Tensor]:
    x, w, r, bias, lengths, start_h, start_c, peepholes = _filled(inputs, 8)

    def cell(side: int, f: Sequence[Activation], given: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        into, out, forget, new = _gates(given + h @ r[side].T + _recurrent_bias(bias, side, 1)[0], 4)

        def gate(total: Tensor, number: int, seen: Tensor) -> Tensor:
            return f[0](
                _clipped(total if peepholes is None else total + _gates(peepholes[side], 3)[number] * seen, clip)
            )

        into = gate(into, 0, c)
        c = (1 - into if input_forget else gate(forget, 2, c)) * c + into * f[1](_clipped(new, clip))
        return [gate(out, 1, c) * f[2](c), c]

    return _recur(cell, ["Sigmoid", "Tanh", "Tanh"], (x, w, r, bias, lengths), [start_h, start_c], **options)
