import networkx as nx
import numpy as np
import pytest

from roadgraph.core.arrays import offsets_of
from roadgraph.descriptors.trips import count_trips


@pytest.mark.parametrize("seed", range(4))
def test_trips_follow_the_routes_of_networkx(seed):
    rng, segments, radius = np.random.default_rng(seed), 40, 700
    source, target = np.unique(rng.integers(2 * segments, size=(2, 220)), axis=1)
    cost, attraction = rng.uniform(16, 300, len(source)), rng.uniform(1, 9, segments)
    origins, sent = np.array([3, 17, 30]), np.array([1.0, 2.5, 0.2])
    turns = nx.DiGraph((source[k], target[k], {"weight": cost[k], "k": k}) for k in range(len(cost)))
    turns.add_nodes_from(range(2 * segments))

    expected = np.zeros(len(cost))
    for origin, trips in zip(origins, sent, strict=True):
        far, paths = nx.multi_source_dijkstra(turns, {2 * origin, 2 * origin + 1}, cutoff=radius)
        ends = [walk for walk in far if 0 < far[walk] <= far.get(walk ^ 1, np.inf)]
        for end in ends:
            share = trips * attraction[end >> 1] / attraction[np.array(ends) >> 1].sum()
            for u, v in nx.utils.pairwise(paths[end]):
                expected[turns[u][v]["k"]] += 2 * share * far[v] / far[end]
    indptr = offsets_of(np.bincount(source, minlength=2 * segments))
    options = {"origins": origins, "sent": sent, "attraction": attraction}
    found, _ = count_trips(indptr, target, cost, floor=16, radius=radius, **options)
    assert expected.any()
    assert found == pytest.approx(expected, rel=1e-5)
