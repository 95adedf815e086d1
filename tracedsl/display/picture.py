"""A graph as an SVG picture: boxes in layers from top to bottom, coloured by the kernel that computes them.

Views and constants are left out. A large graph shows a box for each kernel, and a huge one only its beginning.
"""

from __future__ import annotations

import statistics
from dataclasses import dataclass, field
from html import escape

from ..graph import nodes
from ..graph.nodes import NO_VALUE, Block, Graph, Node, base_of, blocks_of, results_of
from .fusion import Fusion, label
from .markup import counted, faint

MOST_BOXES = 60
_HEIGHT, _PITCH, _GAP, _LETTER, _LONGEST = 34, 52, 14, 6.7, 40
_TYPES = " A type is shown where it changes."
_COLOURS = ("#1a8cff", "#f08c00", "#2fb344", "#c05cf0", "#f0506e", "#12b5b0")


@dataclass(slots=True, eq=False)
class _Box:
    """Without a title it is a point that an edge passes through."""

    title: str = ""
    detail: str = ""
    kernel: int = 0
    sources: list[_Box] = field(default_factory=list)
    above: list[_Box] = field(default_factory=list)  # Boxes that it must stand below, with no edge.
    layer: int = 0
    x: float = 0
    shown: str = ""  # The detail, unless it only repeats that of a source.

    @property
    def width(self) -> float:
        letters = max(min(len(self.title), _LONGEST) + 4 * bool(self.kernel), min(len(self.shown), _LONGEST))
        return letters * _LETTER + 16 if self.title else 0


def _boxes(graph: Graph, fusion: Fusion) -> list[_Box]:
    """In program order, so that each comes after its sources."""
    boxes: list[_Box] = []
    latest: dict[Node, _Box] = {}  # What made each value, or last wrote it.

    def add(title: str, values: tuple[Node, ...], operands: tuple[Node, ...], kernel: int = 0) -> _Box:
        sources = dict.fromkeys(latest[base] for base in map(base_of, operands) if base in latest)
        detail = ", ".join(str(value.type) for value in values if value.type is not NO_VALUE)
        boxes.append(_Box(title, detail, kernel, list(sources)))
        latest.update(dict.fromkeys(map(base_of, values), boxes[-1]))
        return boxes[-1]

    def visit(block: Block) -> None:
        for node in block.nodes:
            if isinstance(node, nodes.View) or not (node.operands or node.shape or results_of(node)):
                continue
            copied = node.operands[0] if isinstance(node, nodes.Copy) and node.operands else None
            if copied in latest and fusion.kernel_of.get(node) in (None, fusion.kernel_of.get(copied)):
                latest[node] = latest[copied]  # The copy only says where the value is put.
            elif blocks_of(node):
                carried = results_of(node)[isinstance(node, nodes.Loop) :]
                head = add(label(node), carried if isinstance(node, nodes.Loop) else (), node.operands)
                first = len(boxes)
                for inner in blocks_of(node):
                    visit(inner)
                body = boxes[first:]
                head.above = list({source for box in body for source in box.sources}.difference([head, *body]))
                for box in body:
                    box.above.append(head)
                writes = [box for box in body if box.title in ("write", "scatter")]
                end = add(f"end {label(node)}", carried, tuple(x for inner in blocks_of(node) for x in inner.yields))
                end.sources = list(dict.fromkeys([*end.sources, *writes, head]))
            else:
                is_write = isinstance(node, nodes.Update | nodes.Scatter)
                values = node.operands[:1] if is_write else results_of(node) or (node,)
                add(label(node), values, node.operands, fusion.kernel_of.get(node, 0))

    for node in graph.inputs:
        add(label(node), (node,), ())
    visit(graph.body)
    if graph.body.yields:
        add("return", graph.body.yields, graph.body.yields)
    return boxes


def _by_kernel(boxes: list[_Box]) -> list[_Box]:
    members: dict[object, list[_Box]] = {}
    for box in boxes:  # Each group takes the place of its last member, which follows all that the group reads.
        members[box.kernel or box] = group = members.pop(box.kernel or box, [])
        group.append(box)
    merged: dict[_Box, _Box] = {}
    for group in members.values():
        last = group[-1]
        sources = dict.fromkeys(merged[source] for box in group for source in box.sources if source in merged)
        title = last.title if len(group) == 1 else f"{counted(len(group), 'operation')} to {last.title}"
        merged |= dict.fromkeys(group, _Box(title, last.detail, last.kernel, list(sources)))
    return [merged[group[0]] for group in members.values()]


def _layers(boxes: list[_Box]) -> list[list[_Box]]:
    """Gives an edge that skips layers a point in each, so that it runs between the boxes there."""
    for box in boxes:
        box.layer = 1 + max((source.layer for source in box.sources + box.above), default=-1)
    readers = [(source, box.layer) for box in boxes for source in box.sources + box.above if not source.layer]
    for source, layer in sorted(readers, key=lambda pair: -pair[1]):
        source.layer = layer - 1  # An input stands just above its first reader.
    points: dict[tuple[_Box, int], _Box] = {}
    for box in boxes:
        for place, source in enumerate(box.sources):
            for layer in range(source.layer + 1, box.layer):
                box.sources[place] = points.setdefault((source, layer), _Box(sources=[box.sources[place]], layer=layer))
    layers: list[list[_Box]] = [[] for _ in range(1 + max(box.layer for box in boxes))]
    for box in (*boxes, *points.values()):
        layers[box.layer].append(box)
    return layers


def _place(layers: list[list[_Box]]) -> None:
    """Sweeps down, up and down again, moving each box towards its neighbours in the layer before."""
    readers: dict[_Box, list[_Box]] = {}
    for box in (box for layer in layers for box in layer):
        for source in box.sources:
            readers.setdefault(source, []).append(box)
    for downwards in (True, False, True):
        for layer in layers if downwards else reversed(layers):
            wanted = {}
            for box in layer:
                neighbours = box.sources if downwards else readers.get(box)
                wanted[box] = statistics.fmean(other.x for other in neighbours or [box])
            layer.sort(key=wanted.__getitem__)
            edge = float("-inf")
            for box in layer:
                box.x = max(wanted[box], edge + box.width / 2)
                edge = box.x + box.width / 2 + _GAP
            # Boxes hold their place, and edges bend around them.
            anchors = [box for box in layer if box.title] or layer
            shift = statistics.fmean(wanted[box] - box.x for box in anchors) if layer else 0
            for box in layer:
                box.x += shift


def _edge(source: _Box, box: _Box) -> str:
    start, end = source.layer * _PITCH + _HEIGHT, box.layer * _PITCH
    middle = (start + end) / 2
    path = f"M{source.x:.0f} {start}C{source.x:.0f} {middle:.0f} {box.x:.0f} {middle:.0f} {box.x:.0f} {end}"
    return path if box.title else f"{path}v{_HEIGHT}"


def _drawn(box: _Box) -> str:
    left, top = box.x - box.width / 2, box.layer * _PITCH
    colour = _COLOURS[(box.kernel - 1) % len(_COLOURS)] if box.kernel else "#888"
    dashes = ' stroke-dasharray="4 3"' * box.title.startswith("call ")
    title, detail = (text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…" for text in (box.title, box.shown))
    badge = f'<tspan font-weight="400" opacity=".8"> #{box.kernel}</tspan>' if box.kernel else ""
    return (
        f"<g><title>{escape(f'{box.title} {box.detail}')}</title>"
        f'<rect x="{left:.0f}" y="{top}" width="{box.width:.0f}" height="{_HEIGHT}" rx="6" fill="{colour}" '
        f'fill-opacity="{0.2 if box.kernel else 0.06}" stroke="{colour}"{dashes}/>'
        f'<text x="{box.x:.0f}" y="{top + (14 if detail else 21)}" font-weight="700">{escape(title)}{badge}</text>'
        f'<text x="{box.x:.0f}" y="{top + 28}">{escape(detail)}</text></g>'
    )


def picture(graph: Graph, fusion: Fusion) -> str:
    boxes, caption = _boxes(graph, fusion), "Operations with the same colour and number run as one kernel."
    if len(boxes) > MOST_BOXES:
        boxes, caption = _by_kernel(boxes), "Each coloured box is one kernel."
    if len(boxes) > MOST_BOXES:
        # Inputs come first, and could fill the picture by themselves.
        steps = [box for box in boxes if box.sources][: MOST_BOXES // 2]
        shown = set(steps).union(source for box in steps for source in box.sources[:3])
        caption += f" These are the first {len(shown)} boxes of {len(boxes)}; the graph's text has them all."
        boxes = [box for box in boxes if box in shown]
        for box in boxes:
            box.sources = [source for source in box.sources if source in shown]
    if not boxes:
        return faint("Nothing is computed.")
    for box in boxes:
        box.shown = "" if any(x.detail == box.detail for x in box.sources) else box.detail
    layers = _layers(boxes)
    _place(layers)
    placed = [box for layer in layers for box in layer]
    left = min(box.x - box.width / 2 for box in placed) - 2
    width, height = max(box.x + box.width / 2 for box in placed) + 2 - left, (len(layers) - 1) * _PITCH + _HEIGHT + 4
    edges = "".join(_edge(source, box) for box in placed for source in box.sources)
    return (
        f'<div>{faint(caption + _TYPES)}</div><svg role="img" aria-label="The graph" fill="currentColor" '
        f'width="{width:.0f}" height="{height}" viewBox="{left:.0f} -2 {width:.0f} {height}" '
        f'style="max-width: 100%; min-width: {0.75 * width:.0f}px; height: auto; margin-top: 6px" '
        'font-family="ui-monospace, Menlo, Consolas, monospace" font-size="11" text-anchor="middle">'
        f'<path d="{edges}" fill="none" stroke="currentColor" opacity=".55"/>{"".join(map(_drawn, boxes))}</svg>'
    )
