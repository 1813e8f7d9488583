"""The graphs that the graders learn from: OSM places as mapped, as traced, damaged and cropped."""

from collections.abc import Iterator

import numpy as np
import shapely

from roadgraph.core.grades import GRADES
from roadgraph.core.graph import RoadGraph
from roadgraph.descriptors.network import Network
from roadgraph.grading.labels import grade_codes, labels_from
from roadgraph.raster.draw import DrawnRoads
from roadgraph.raster.masks import from_mask

_MOST_CROPS, _KM_PER_CROP = 60, 50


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
    x, y = graph.lines.first.T / 1500 + rng.uniform(0, 7, (2, 1))
    neglect = np.clip(0.25 + 0.6 * np.sin(x) * np.sin(y), 0, 1)
    unseen = is_low & (rng.random(len(network))[network.stroke][network.of_edge] < neglect)
    broken = rng.random(len(network))[network.of_edge] < np.where(is_low, 0.08, 0.02)
    return graph.subgraph(~unseen & ~broken)


def crops(graph: RoadGraph, rng: np.random.Generator) -> Iterator[RoadGraph]:
    """Cut out scenes 0.7 to 4 km wide, centred on random roads."""
    lines, shapes = graph.lines, shapely.STRtree(graph.edges.geometry.to_numpy())
    count = min(_MOST_CROPS, int(graph.length_km / _KM_PER_CROP) + 1)
    for edge in rng.choice(len(lines), count, p=lines.length / lines.length.sum()):
        half = 350 * 5.7 ** rng.random()
        centre = lines.first[edge] + rng.uniform(-half, half, 2) * 0.8
        box = shapely.box(*(centre - half), *(centre + half))
        yield graph.subgraph(graph.edges.index[shapes.query(box)]).clip(box)
