"""The variables of a graph's branches and loops: what each is given, and which may be the same storage."""

from __future__ import annotations

from .nodes import Branch, Graph, Loop, Node, base_of, results_of, walk


def incoming(graph: Graph) -> dict[Node, tuple[Node, ...]]:
    """For each variable of a branch or loop, the values that it is given."""
    found: dict[Node, tuple[Node, ...]] = {}
    for node in walk(graph.body):
        if isinstance(node, Branch | Loop):
            paths = [node.operands] * isinstance(node, Loop) + [block.yields for block in node.blocks]
            found.update(zip(node.results, zip(*paths)))
    return found


class Aliasing:
    def __init__(self, graph: Graph) -> None:
        self.place = {node: place for place, node in enumerate(walk(graph.body))}
        self.incoming = incoming(graph)
        self.owner: dict[Node, Node] = {result: node for node in self.place for result in results_of(node)}

    def may_alias(self, a: Node, b: Node, assumed: frozenset[tuple[Node, Node]] = frozenset()) -> bool:
        """Whether two storages may be one. Variables that start apart and are only ever swapped stay apart."""
        if a is b:
            return True
        if (a, b) in assumed or (a not in self.incoming and b not in self.incoming):
            return False
        if len(assumed) > 40:
            return True
        assumed |= {(a, b), (b, a)}
        if a in self.incoming and b in self.incoming and self.owner[a] is self.owner[b]:
            pairs = list(zip(self.incoming[a], self.incoming[b]))
        else:
            a, b = sorted((a, b), key=lambda node: self.place.get(self.owner.get(node) or node, -1), reverse=True)
            if a not in self.incoming:
                return False  # Storage that is made later is new.
            pairs = [(value, b) for value in self.incoming[a]]
        return any(self.may_alias(base_of(x), base_of(y), assumed) for x, y in pairs)
