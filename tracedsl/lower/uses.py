"""How a graph uses each node: by whom, how often per element, until when, and whether it must exist in memory."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field

from ..graph import nodes
from ..graph.nodes import AXES, Block, Graph, Input, Node, View, base_of, blocks_of, walk
from ..graph.variables import Aliasing

_DEEPEST = 40  # Bounds the recursion through an inlined expression.


@dataclass(slots=True)
class Use:
    readers: set[tuple[Node | None, Node]] = field(default_factory=set)  # Each reader, with the view it reads through.
    last: int = -1  # The place of the last reader.
    deeper: bool = False  # Whether a block inside the node's own block reads it.
    repeated: bool = False  # Whether some reader reads each element many times.
    in_product: bool = False  # Whether that reader is a matrix product.
    irregular: bool = False  # Whether some reader's positions are not affine.
    in_memory: bool = False
    changes: bool = False  # Whether it is written, or a variable refers to it.
    c_order: bool = False


def why_stored(use: Use, cost: int, depth: int, reads_memory: bool) -> str:
    """Why a value of this cost and depth is stored, or "" if it is cheaper to compute it for each reader."""
    if use.in_memory:
        return "a call, a loop or a branch takes it as an array"
    if depth > _DEEPEST:
        return f"it ends a chain of {_DEEPEST} fused operations"
    if use.deeper and reads_memory:
        return "it is read inside a loop or a branch"
    limits = (
        (use.in_product, 1, "a matrix product reads each element many times"),
        (use.irregular, 2, "it is indexed irregularly"),
        (use.repeated, 3, "each element is read many times"),
        (len(use.readers) > 1, 8, "it is used more than once, and costs more to compute again"),
    )
    limit, reason = next(((limit, reason) for applies, limit, reason in limits if applies), (0, ""))
    return reason if cost > (limit if reads_memory else 8) else ""


def is_affine(view: Node) -> bool:
    while isinstance(view, View):
        if any(not term.symbols.isdisjoint(AXES) for position in view.index for term in position.walk()):
            return False
        view = view.operands[0]
    return True


def _repeats(view: Node) -> bool:
    """Whether the view names some elements more than once, as a broadcast or a sliding window does."""
    while isinstance(view, View):
        moving = {axis for axis, size in zip(AXES, view.shape) if size != 1}
        used = [position.symbols & moving for position in view.index]
        slides = any(len(axes) > 1 and all(_is_small_step(p, a) for a in axes) for p, axes in zip(view.index, used))
        if slides or moving - set().union(*used):
            return True
        view = view.operands[0]
    return False


def _is_small_step(position: nodes.Size, axis: nodes.Symbol) -> bool:
    line = position.linear_in(axis)
    return line is not None and line[0].value in (-2, -1, 1, 2)


class Uses(Aliasing):
    def __init__(self, graph: Graph) -> None:
        super().__init__(graph)
        self.of: dict[Node, Use] = collections.defaultdict(Use)
        self._depth: dict[Node, int] = {}
        self._products = {n.operands[0] for n in self.place if isinstance(n, nodes.Reduce) and n.op == "dot"}
        self._visit(graph.body, 0)
        for variable, values in self.incoming.items():
            for value in values if variable.shape or variable.by_reference else ():  # type: ignore[attr-defined]
                use = self.of[base_of(value)]
                use.in_memory = use.changes = use.c_order = True

    def _read(self, operand: Node, reader: Node | None, place: int, depth: int) -> Use:
        base = base_of(operand)
        use = self.of[base]
        use.readers.add((reader, operand))
        use.last = max(use.last, place)
        use.deeper |= depth > self._depth.get(base, depth)
        if operand is not base:
            repeats, irregular = _repeats(operand), not is_affine(operand)
            use.repeated |= repeats
            use.in_product |= repeats and reader in self._products
            use.irregular |= irregular
            use.c_order |= irregular
        return use

    def _visit(self, block: Block, depth: int) -> None:
        for node in block.nodes:
            self._depth[node] = depth
            if isinstance(node, View):
                continue
            uses = [self._read(operand, node, self.place[node], depth) for operand in node.operands]
            if isinstance(node, nodes.Update | nodes.Scatter):
                uses[0].in_memory = uses[0].changes = True
            elif isinstance(node, nodes.Gather):
                uses[0].irregular = uses[0].repeated = True
            elif isinstance(node, nodes.Call | nodes.Check):
                for use, operand in zip(uses, node.operands):
                    use.in_memory |= bool(operand.shape) and not isinstance(operand, View)
            for inner in blocks_of(node):
                self._visit(inner, depth + 1)
        for value in block.yields:
            self._read(value, None, len(self.place), depth)

    def written_in(self, node: Node) -> set[Node]:
        """The storage that the node, or any inside it, writes."""
        inside = [node, *(inner for block in blocks_of(node) for inner in walk(block))]
        return {base_of(x.operands[0]) for x in inside if isinstance(x, nodes.Update | nodes.Scatter)}

    def is_dense(self, node: Node, dense_inputs: set[Input], assumed: frozenset[Node] = frozenset()) -> bool:
        """Whether the array is sure to be contiguous in C order."""
        if isinstance(node, View):
            base = node.operands[0]
            count = len(node.shape)
            inner = node.index[len(node.index) - count + 1 :] if count else ()
            rows = count <= len(node.index) and all(x.symbols.isdisjoint(AXES) for x in node.index[:-count])
            rows = rows and (node.index[-count] - AXES[0].size).symbols.isdisjoint(AXES) if count else True
            whole = (
                list(inner) == [x.size for x in AXES[1:count]]
                and node.shape[1:] == base.shape[len(base.shape) - len(inner) :]
            )
            return rows and whole and self.is_dense(base, dense_inputs, assumed)
        if node in self.incoming:
            return node in assumed or all(self.is_dense(x, dense_inputs, assumed | {node}) for x in self.incoming[node])
        return not isinstance(node, Input) or node in self.owner or node in dense_inputs
