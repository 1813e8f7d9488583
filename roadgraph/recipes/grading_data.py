"""The graphs that the graders learn from: OSM places as mapped, as traced, damaged and cropped."""

from collections.abc import Iterator

import numpy as np
import shapely

from roadgraph.core.arrays import Array
from roadgraph.core.grades import GRADES
from roadgraph.core.graph import RoadGraph
from roadgraph.descriptors.betweenness import simulate_traffic
from roadgraph.descriptors.network import Network
from roadgraph.grading.heads import Example
from roadgraph.grading.labels import grade_codes, labels_from
from roadgraph.raster.draw import DrawnRoads
from roadgraph.raster.masks import from_mask

_CROPS = 15
#: The assumed width of one carriageway and the speed on it, by grade.
_WIDTH_M, _SPEED_KPH = np.array([11.0, 9.5, 7.0]), np.array([70.0, 40.0, 27.0])
#: A grade's metres are weighted by its share of the place to the power of minus this, so that a place
#: with few main roads still has a say in what they look like.
_BALANCE = 0.2


def examples_of(place: RoadGraph, number: int) -> list[Example]:
    """Make a place's examples, which together weigh the same as any other place's.

    The first is the place as mapped and the second as traced. `number` seeds the rest and sets the fold.
    """
    rng, clean = np.random.default_rng(number), untagged(place)
    fine = traced(clean)
    coarse = damaged(traced(clean, resolution_m=4, width_m=14), rng)
    scenes = [scene for graph in (clean, fine, coarse) for scene in crops(graph, rng) if not scene.is_empty]
    kinds = [([clean], 0.38), ([fine], 0.27), ([with_measurements(coarse, number)], 0.12), (scenes, 0.23)]
    share = (
        np.bincount(grade_codes(clean, "road_grade") + 1, clean.lines.length, 4)[1:]
        / clean.lines.length.sum()
    )
    balance = (share + 0.01) ** -_BALANCE
    examples = []
    for graphs, weight in kinds:
        weights = balance * weight / (share @ balance) / sum(graph.length_km for graph in graphs)
        examples += [Example.of(g, grade_codes(g, "road_grade"), fold=number, weight=weights) for g in graphs]
    return examples


def untagged(graph: RoadGraph) -> RoadGraph:
    """Keep the shape and the grades, and hide every tag, direction included."""
    return graph.replace(edges=graph.edges[["u", "v", "road_grade", "geometry"]])


def traced(graph: RoadGraph, *, resolution_m: float = 2.0, width_m: float = 8.0) -> RoadGraph:
    """Draw all roads at one width and trace the mask: flyovers become junctions, and close roads merge."""
    found = from_mask(DrawnRoads(graph, resolution_m=resolution_m, width_m=width_m))
    return found.assign(road_grade=labels_from(found, graph))


def damaged(graph: RoadGraph, rng: np.random.Generator) -> RoadGraph:
    """Lose scattered stretches, as imagery does, and whole side streets in some districts, as tracks do."""
    network, is_low = Network.of(graph), grade_codes(graph, "road_grade") == GRADES.index("low")
    neglect = 0.25 + 0.6 * _districts(graph, rng)
    unseen = is_low & (rng.random(len(network))[network.stroke][network.of_edge] < neglect)
    broken = rng.random(len(network))[network.of_edge] < np.where(is_low, 0.08, 0.02)
    return graph.subgraph(~unseen & ~broken)


def with_measurements(graph: RoadGraph, seed: int) -> RoadGraph:
    """Simulate widths, speeds and trip counts. Errors are large, and shared by a road and a district."""
    network, codes = Network.of(graph), grade_codes(graph, "road_grade")
    rng = np.random.default_rng(seed)
    segment_codes = np.full(len(network), GRADES.index("low"))
    segment_codes[network.of_edge] = codes
    trips = simulate_traffic(network, 5000, pace=_SPEED_KPH[-1] / _SPEED_KPH[segment_codes]).trips

    def error(sigma: float) -> Array:
        noise = rng.normal(size=len(network))[network.stroke][network.of_edge] + 1.5 * _districts(graph, rng)
        return np.asarray(np.exp(sigma * noise))

    return graph.assign(
        width_m=_WIDTH_M[codes] * error(0.5),
        speed_kph=_SPEED_KPH[codes] * error(0.6),
        trips=(trips[network.of_edge] + 0.5) * error(1.0),
    )


def _districts(graph: RoadGraph, rng: np.random.Generator) -> Array:
    """Give each edge a value from -1 to 1 that changes over a few kilometres."""
    x, y = graph.lines.first.T / 1500 + rng.uniform(0, 7, (2, 1))
    return np.asarray(np.sin(x) * np.sin(y))


def crops(graph: RoadGraph, rng: np.random.Generator) -> Iterator[RoadGraph]:
    """Cut out scenes 0.7 to 4 km wide, centred on random roads."""
    lines, shapes = graph.lines, shapely.STRtree(graph.edges.geometry.to_numpy())
    for edge in rng.choice(len(lines), _CROPS, p=lines.length / lines.length.sum()):
        half = 350 * 5.7 ** rng.random()
        centre = lines.first[edge] + rng.uniform(-half, half, 2) * 0.8
        box = shapely.box(*(centre - half), *(centre + half))
        yield graph.subgraph(graph.edges.index[shapes.query(box)]).clip(box)
