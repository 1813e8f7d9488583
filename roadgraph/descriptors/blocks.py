"""The blocks that roads enclose, and the dead ends that enclose nothing."""

import numpy as np

from roadgraph.core.arrays import Array, run_starts
from roadgraph.core.jit import kernel
from roadgraph.core.lines import Lines
from roadgraph.core.paths import label_components
from roadgraph.core.workers import together


def anticlockwise(node: Array, heading: Array) -> Array:
    """Order line ends by their node, and round each node by their heading."""
    return np.argsort(8.0 * node + np.arctan2(heading[:, 1], heading[:, 0]), kind="stable")


def blocks_beside(lines: Lines, ends: Array) -> tuple[Array, Array]:
    """Give the (n, 2) area and perimeter of the blocks to the left and right of each line.

    A block is found by always turning left. Open land outside the network has a negative area.

    Examples
    --------
    >>> import shapely
    >>> ring = Lines.from_shapely([shapely.box(0, 0, 30, 20).exterior])
    >>> area, perimeter = blocks_beside(ring, np.array([[0, 0]]))
    >>> area.tolist(), perimeter.tolist()
    ([[600.0, -600.0]], [[100.0, 100.0]])
    """
    node = ends.ravel()
    near, far, swept = together(
        lambda: lines.headings(1.0), lambda: lines.headings(30.0), lambda: _swept(lines)
    )
    # The arms of a traced fork may share their first metres, so where they lead settles a tie.
    order = anticlockwise(node, (near + 1e-4 * far).reshape(-1, 2))
    clockwise = np.roll(order, 1)
    first = np.flatnonzero(run_starts(node[order]))
    clockwise[first] = order[np.roll(first, -1) - 1]
    block = label_components(np.column_stack([order ^ 1, clockwise]), len(node))
    area = np.bincount(block, np.column_stack([swept, -swept]).ravel())
    perimeter = np.bincount(block, np.repeat(lines.length, 2))
    return area[block].reshape(-1, 2), perimeter[block].reshape(-1, 2)


def _swept(lines: Lines) -> Array:
    """Give each line's term of the shoelace formula."""
    vertex, (x, y) = lines.segments(), (lines.coords - lines.coords[:1]).T
    return np.bincount(lines.owner[vertex], x[vertex] * y[vertex + 1] - x[vertex + 1] * y[vertex]) / 2


def dead_end_length(ends: Array, length: Array, open_node: Array) -> Array:
    """Give the length of road that hangs on each edge of a dead-end tree, itself included; else 0.

    An `open_node`, where a road leaves the scene, is no dead end. Where a whole piece of the network
    is one tree, the shorter side of each edge hangs on it.

    Examples
    --------
    >>> path = np.array([[0, 1], [1, 2]])
    >>> dead_end_length(path, np.array([50.0, 20.0]), np.array([True, False, False])).tolist()
    [70.0, 20.0]
    """
    hanging = _peel(ends, length, open_node)
    piece = label_components(ends, len(open_node))[ends[:, 0]]
    anchored = np.bincount(piece, (hanging == 0) | open_node[ends].any(axis=1)) > 0
    other_side = np.bincount(piece, length)[piece] - hanging + length
    return np.where(anchored[piece], hanging, np.minimum(hanging, other_side))


@kernel
def _peel(ends: Array, length: Array, open_node: Array) -> Array:
    """Remove leaves until none is left. A leaf's one edge is the XOR of the edges it still has."""
    degree, edges = np.zeros(len(open_node), np.int64), np.zeros(len(open_node), np.int64)
    for edge in range(len(ends)):
        for side in range(2):
            degree[ends[edge, side]] += 1
            edges[ends[edge, side]] ^= edge
    beyond, hanging = np.zeros(len(open_node)), np.zeros(len(ends))
    for start in range(len(open_node)):
        node = start
        while degree[node] == 1 and not open_node[node]:
            edge = edges[node]
            hanging[edge] = beyond[node] + length[edge]
            degree[node] = 0
            node = ends[edge, 0] + ends[edge, 1] - node
            degree[node] -= 1
            edges[node] ^= edge
            beyond[node] += hanging[edge]
    return hanging
