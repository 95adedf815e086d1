"""Rewrites a graph before lowering: drops what nothing reads, and flattens short branches."""

from __future__ import annotations

from ..graph.nodes import (
    NO_VALUE,
    Bind,
    Block,
    Branch,
    Call,
    Check,
    Constant,
    Copy,
    Graph,
    Index,
    Input,
    Loop,
    Map,
    Node,
    Scatter,
    Update,
    View,
    base_of,
    blocks_of,
    results_of,
    sizes_of,
)
from ..graph.scalar_ops import SCALAR_OPS
from ..graph.sizes import Symbol
from ..graph.variables import incoming

_SHORT_BRANCH = 16


def drop_unused(graph: Graph) -> Graph:
    """Rewrites the graph in place. Checks, effects, loops and writes that can be seen all stay."""
    given = incoming(graph)
    needs: dict[Node, list[Node]] = {}
    binders: dict[Symbol, Node] = {
        symbol: node for node in graph.inputs for size in node.shape for symbol in size.symbols
    }
    roots: list[Node] = list(graph.body.yields)

    def visit(block: Block, parent: Node | None) -> None:
        for node in block.nodes:
            needs.setdefault(node, []).extend(node.operands if not isinstance(node, Loop) else node.results[:1])
            needs[node] += [parent] if parent else []
            if isinstance(node, Bind):
                binders[node.symbol] = node
            for result in results_of(node):
                needs[result] = [node, *given.get(result, ())]
                for symbol in (size.symbol for size in result.shape):
                    if symbol and symbol not in binders:
                        binders[symbol] = result
            if isinstance(node, Update | Scatter) and isinstance(storage := base_of(node.operands[0]), Copy):
                needs[storage].append(node)
            # A call may raise, and a loop may never end.
            elif isinstance(node, Update | Scatter | Check | Loop) or (isinstance(node, Call) and not _is_text(node)):
                roots.append(node)
            for inner in blocks_of(node):
                visit(inner, node)

    visit(graph.body, None)
    live = set(roots)
    for node in roots:
        sizes = (binders.get(symbol) for size in sizes_of(node) for symbol in size.symbols)
        for needed in (*needs.get(node, ()), *sizes):
            if needed is not None and needed not in live:
                live.add(needed)
                roots.append(needed)

    def prune(block: Block) -> None:
        block.nodes = [node for node in block.nodes if node in live]
        for node in block.nodes:
            if isinstance(node, Branch | Loop):
                kept = [position for position, result in enumerate(node.results) if result in live]
                node.results = tuple(node.results[position] for position in kept)
                node.operands = tuple(node.operands[k] for k in kept) if isinstance(node, Loop) else node.operands
                for inner in node.blocks:
                    inner.yields = tuple(inner.yields[position] for position in kept)
                    prune(inner)

    prune(graph.body)
    return graph


def _lone_check(node: Node) -> Check | None:
    """The check, if the node is a branch that does nothing else, as flattening leaves it."""
    match node:
        case Branch(blocks=(Block([]), Block([Check() as check])), results=()):
            return check
    return None


def _is_cheap(node: Node) -> bool:
    """Whether the node may as well run on a path that does not need it."""
    if node.shape or any(
        operand.shape or isinstance(operand, View | Copy) or getattr(operand, "by_reference", 0)
        for operand in node.operands
    ):
        return False
    if check := _lone_check(node):
        return _is_cheap(check)
    return isinstance(node, Constant | Index | Check) or (
        isinstance(node, Map) and (SCALAR_OPS[node.op].cost <= 2 or _divides_by_constant(node))
    )


def _divides_by_constant(node: Map) -> bool:
    return (
        node.dtype.kind in "iu" and node.op in ("floor_divide", "remainder") and isinstance(node.operands[1], Constant)
    )


def flatten_branches(graph: Graph) -> Graph:
    """Turns each short branch between numbers into `where`, in place. A check in it would keep LLVM from doing so."""
    replaced: dict[Node, Node] = {}

    def flattened(branch: Branch) -> list[Node]:
        (test,) = branch.operands
        nodes: list[Node] = []
        skipped = Map(test.type, (test,), "invert")
        for block, is_skipped in zip(branch.blocks, (skipped, test)):
            for node in block.nodes:
                if check := _lone_check(node):
                    nodes.append(Map(test.type, (check.operands[0], is_skipped), "bitwise_or"))
                    check.operands = (nodes[-1], *check.operands[1:])
                elif isinstance(node, Check):
                    # Its own test comes first, since that is easy to predict and the branch's may not be.
                    passes, node.operands = node.operands[0], (is_skipped, *node.operands[1:])
                    node = Branch(NO_VALUE, (passes,), (Block(), Block([node])), (), origin=node.origin)
                nodes.append(node)
        for result, *values in zip(branch.results, *(block.yields for block in branch.blocks)):
            replaced[result] = Map(result.type, (test, *values), "where", origin=branch.origin)
        return [skipped, *nodes, *(replaced[result] for result in branch.results)]

    def visit(block: Block) -> None:
        nodes: list[Node] = []
        for node in block.nodes:
            node.operands = tuple(replaced.get(operand, operand) for operand in node.operands)
            for inner in blocks_of(node):
                visit(inner)
            inside = [x for inner in blocks_of(node) for x in inner.nodes]
            on_numbers = all(not (x.shape or x.by_reference or x.dtype == object) for x in results_of(node))
            is_short = len(inside) <= _SHORT_BRANCH and all(map(_is_cheap, inside))
            nodes += (
                flattened(node) if isinstance(node, Branch) and node.results and on_numbers and is_short else [node]
            )
        block.nodes, block.yields = nodes, tuple(replaced.get(value, value) for value in block.yields)

    visit(graph.body)
    return graph


def _is_text(call: Call) -> bool:
    return not call.has_effects and all(isinstance(x, Input) and x.dtype == object for x in call.results)
