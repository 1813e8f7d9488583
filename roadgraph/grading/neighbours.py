"""What a first guess at every road's grade says about the roads round it."""

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.descriptors.betweenness import simulate_traffic
from roadgraph.descriptors.context import Columns, Context

#: How much faster than a local street each grade is taken to be.
_SPEED = np.array([3.0, 1.8, 1.0])


def with_neighbours(context: Context, guess: Array) -> pd.DataFrame:
    """Add to the descriptors the guessed grades along, beside, across and round each segment.

    Betweenness is measured again at the guessed speeds, which draws trips onto a connected main network.
    """
    network = context.network
    columns = _spread(context, guess[:, 0], "high") | _spread(context, 1 - guess[:, 2], "main")
    pace = 1 / (network.along_mean(guess, 400) @ _SPEED)
    for label, radius in (("fast_near", 3000), ("fast_far", 12000)):
        columns |= context.traffic_columns(simulate_traffic(network, radius, pace), label)
    return pd.concat([context.table, pd.DataFrame(columns, dtype=np.float32)], axis=1)


def _spread(context: Context, chance: Array, label: str) -> Columns:
    network = context.network
    side = network.side_max(chance)
    leads_to = network.at_stroke_ends(side)
    columns = {
        "own": chance,
        "stroke": network.stroke_mean(chance),
        "twin": context.beside.twin_mean(network, chance),
        "side_min": side.min(axis=1),
        "side_max": side.max(axis=1),
        "leads_to_min": leads_to[:, 0],
        "leads_to_max": leads_to[:, 1],
        "met": network.along_mean(500 * side.sum(axis=1) / network.length, 1500)[:, 0],
    }
    for name, scale, onward in (
        ("road", 600, None),
        ("route", 1000, context.route),
        ("far", 4000, context.route),
    ):
        sums, weights = (part[..., 0] for part in network.along(chance, scale, onward))
        means = sums / weights
        columns |= {f"{name}_min": means.min(1), f"{name}_max": means.max(1), f"{name}_sum": sums.min(1)}
    for name, area in context.nearby.items():
        mean, square = area.mean(np.column_stack([chance, chance**2])).T
        columns |= {f"near_{name}": mean, f"against_{name}": chance * mean / (square + 1e-12)}
    return {f"{label}_{name}": values for name, values in columns.items()}
