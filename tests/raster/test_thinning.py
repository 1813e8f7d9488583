import networkx as nx
import numpy as np
import pytest
import sknw
from scipy import ndimage
from skimage import morphology

import roadgraph as rg
from roadgraph.core.topology import components
from roadgraph.raster.thinning import thin
from tests.specimens import lines

seeds = pytest.mark.parametrize("seed", range(6))


def blobs(seed):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(90, 130)), 1 + seed / 2) > 0


@seeds
def test_thinning_equals_scikit_image_in_any_memory_order(seed):
    mask = blobs(seed)
    assert np.array_equal(thin(mask), morphology.thin(mask))
    assert np.array_equal(thin(mask.T), morphology.thin(np.ascontiguousarray(mask.T)))


@seeds
def test_tracing_keeps_every_piece_and_ring(seed):
    mask = blobs(seed + 2)
    graph = rg.from_skeleton(mask, resolution_m=1)
    labels, _ = ndimage.label(morphology.thin(mask), np.ones((3, 3)))
    pieces = (np.bincount(labels.ravel())[1:] > 1).sum()
    holes = ndimage.label(np.pad(~mask, 1, constant_values=True))[1] - 1
    assert components(graph).max() + 1 == pieces
    assert len(graph.ends) - len(graph.xy) + pieces == holes


@seeds
def test_tracing_agrees_with_sknw(seed):
    rng = np.random.default_rng(seed)
    lattice = nx.grid_2d_graph(6, 6)
    place = {node: np.multiply(node, 100) + rng.uniform(-20, 20, 2) for node in lattice}
    streets = lines(*[[place[u], place[v]] for u, v in lattice.edges if rng.random() < 0.7])
    skeleton = morphology.skeletonize(rg.to_mask(rg.from_lines(streets), width_m=5).levels > 0)
    graph = rg.from_skeleton(skeleton, resolution_m=1, smooth=False)
    oracle = sknw.build_sknw(skeleton.astype(np.uint16), multi=True, iso=False)
    assert graph.length_km * 1000 == pytest.approx(oracle.size("weight"), rel=0.01)
    stubs = (graph.degree[graph.ends] == 1).any(axis=1) & (graph.lines.length < 3)  # sknw absorbs these.
    assert (graph.degree == 1).sum() - stubs.sum() == sum(degree == 1 for _, degree in oracle.degree)
    rings = oracle.number_of_edges() - len(oracle) + nx.number_connected_components(oracle)
    assert len(graph.ends) - len(graph.xy) + components(graph).max() + 1 == rings


@pytest.mark.parametrize("density", [0.2, 0.4, 0.6])
def test_noise_gives_a_valid_graph(density):
    noise = np.random.default_rng(0).random((60, 60)) < density
    for trace in (rg.from_skeleton, rg.from_mask):
        graph = trace(noise, resolution_m=10)
        assert graph.lines.length.min() > 0
        assert graph.footprint.covers(graph.edges.union_all())


def test_coordinates_past_16_bits():
    line = np.zeros((3, 70_000), bool)
    line[1] = True
    assert rg.from_skeleton(line, resolution_m=1).xy.tolist() == [[0.5, -1.5], [69_999.5, -1.5]]


def test_more_nodes_than_16_bits():
    strokes = np.zeros((400, 800), bool)
    strokes[::2, ::4] = strokes[::2, 1::4] = strokes[::2, 2::4] = True
    graph = rg.from_skeleton(strokes, resolution_m=1)
    assert (len(graph.xy), len(graph.ends)) == (80_000, 40_000)
