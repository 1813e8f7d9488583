"""Random simulated fleets over real street maps: what the track models are fitted on."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.graph import RoadGraph
from roadgraph.io.osm import from_osm
from roadgraph.simulate.tracks import Receiver, simulate_tracks

#: How often each place is drawn. Those with one-way tags come first. Porto is kept for evaluation.
PLACES = {
    "malta": 4,
    "rhine_neckar": 4,
    "baltimore": 3,
    "porto_alegre": 4,
    "liege": 1,
    "aleppo": 1,
    "auckland": 0.5,
    "bucaramanga": 0.5,
    "douala": 0.5,
    "salt_lake_city": 0.5,
}


class Scene(NamedTuple):
    """Roads in a plain frame, the fixes of one fleet, and which of the roads it drove."""

    roads: RoadGraph
    fixes: pd.DataFrame
    driven: Array


def scenes(folder: Path, count: int, rng: np.random.Generator) -> Iterator[Scene]:
    """Simulate about this many scenes over the `PLACES` in a folder of OSM files, one each at least."""
    for name, weight in PLACES.items():
        place = from_osm(folder / f"{name}.osm.pbf")
        for _ in range(max(round(count * weight / sum(PLACES.values())), 1)):
            if len((scene := draw_scene(place, rng)).fixes) >= 100:
                yield scene


def draw_scene(place: RoadGraph, rng: np.random.Generator) -> Scene:
    """Simulate a random fleet on part of a place."""
    mode: Any = rng.choice(["taxi", "bus", "walk"], p=[0.43, 0.45, 0.12])
    walk = mode == "walk"
    reach = rng.uniform(500, 1000) if walk else rng.uniform(900, 1700)
    middle = (place.lines.first + place.lines.last) / 2
    roads = place.subgraph((abs(middle - rng.choice(middle)) < reach).all(axis=1))
    roads = roads.replace(
        nodes=roads.nodes.set_crs(None, allow_override=True),
        edges=roads.edges.set_crs(None, allow_override=True),
    )
    if walk:
        interval, trips = rng.choice([1, 1, 3, 10]), _between(rng, 5, 80)
    else:
        interval = rng.choice([1, 3, 3, 5, 10, 15, 15, 20, 30, 30, 45, 60])
        trips = _between(rng, 15, 700 if mode == "taxi" else 400)
    repeats = rng.random() < (0.1 if mode == "taxi" else 0.6)
    routes = int(trips / rng.uniform(2, 12)) + 3 if repeats else None
    if mode == "bus" and rng.random() < 0.35:  # A few lines, each driven hundreds of times.
        interval, trips, routes = (
            rng.choice([2, 3, 5, 10, 30]),
            _between(rng, 200, 1000),
            int(rng.integers(3, 14)),
        )
    receiver = Receiver(
        noise_m=_between(rng, 2, 6) if rng.random() < 0.85 else rng.uniform(6, 14),
        drift_s=_between(rng, 10, 150),
        canyons=rng.choice([0, 0.03, 0.1, 0.25]),
        wild=rng.choice([0, 0.002, 0.01]),
        lost=rng.uniform(0, 0.06),
    )
    fixes = simulate_tracks(
        roads,
        trips=int(trips),
        interval_s=_dense(interval),
        receiver=receiver,
        mode=mode,
        routes=routes,
        seed=int(rng.integers(1 << 31)),
    )
    driven = roads.edges.index.isin(fixes.edge_id)
    touched = np.bincount(roads.ends[driven].ravel(), minlength=len(roads.xy)) > 0
    driven |= touched[roads.ends].all(axis=1) & (roads.lines.length < 30)  # Passed between two fixes.
    return Scene(roads, fixes.iloc[:: round(interval / _dense(interval))], driven)


def _dense(interval_s: float) -> float:
    """Give an interval that divides this one, and is short enough to show which roads were driven."""
    return interval_s if interval_s < 5 else 2.5


def _between(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
