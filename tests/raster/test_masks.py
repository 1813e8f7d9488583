import cv2
import numpy as np
import pytest
import shapely

import roadgraph as rg
from roadgraph.raster.evidence import image_frame
from tests.specimens import lines

GRID = rg.Raster(np.zeros((300, 300)), image_frame(1))
TURNS = [lambda a: a, np.transpose, np.fliplr, np.rot90, np.asfortranarray]


def drawn(*paths, width=8):
    """A mask 300 m square, of paths given as (column, row)."""
    graph = rg.RoadGraph.from_lines(lines(*[np.multiply(path, [1, -1]) for path in paths]), join="ends")
    return rg.to_mask(graph, like=GRID, width_m=width).levels > 0


def circle(radius):
    return shapely.get_coordinates(shapely.Point(150, 150).buffer(radius))


def traced(mask, **options):
    return rg.from_mask(mask, resolution_m=1, **options)


def spoke(degrees, start=-120, stop=120):
    direction = np.array([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    return [150 + start * direction, 150 + stop * direction]


SHAPES = {
    "ring": (drawn(circle(60)), [2]),
    "wide crossing": (drawn(spoke(10), spoke(100), width=24), [1, 1, 1, 1, 4]),
    "slanted crossing": (drawn(spoke(10), spoke(60), width=12), [1, 1, 1, 1, 4]),
    "roundabout": (drawn(circle(12), *[spoke(a, 12) for a in (0, 90, 180, 270)]), [1] * 4 + [3] * 4),
    "island": (
        drawn(spoke(0), [(120, 150), (135, 138), (165, 138), (180, 150)], width=6),
        [1, 1, 3, 3],
    ),
    "staggered junctions": (
        drawn(spoke(0), [(142, 150), (142, 30)], [(158, 150), (158, 270)]),
        [1, 1, 1, 1, 3, 3],
    ),
    "carriageways": (drawn([(20, 145), (280, 145)], [(20, 155), (280, 155)]), [1] * 4),
    "slip road": (drawn(spoke(0), spoke(90), [(150, 110), (190, 150)], width=6), [1] * 4 + [3, 3, 4]),
    "one pixel wide": (drawn(spoke(20), spoke(110, 0), width=1), [1, 1, 1, 3]),
}


@pytest.mark.parametrize("turn", TURNS)
@pytest.mark.parametrize("name", SHAPES)
def test_shapes_keep_their_topology_however_the_array_lies(name, turn):
    mask, degrees = SHAPES[name]
    assert sorted(traced(turn(mask)).degree) == degrees


@pytest.mark.parametrize("angle", [0, 17, 45, 71])
@pytest.mark.parametrize("width", [4, 7, 20])
def test_width_length_and_position(width, angle):
    graph = traced(drawn(spoke(angle), width=width))
    assert graph.edges.width_m.item() == pytest.approx(width, abs=0.8)
    assert graph.edges.length_m.item() == pytest.approx(240, abs=2 + width / 4)
    truth = shapely.LineString(np.multiply(spoke(angle, -200, 200), [1, -1]))
    assert shapely.distance(shapely.points(graph.lines.interpolate(0, np.arange(20, 220))), truth).max() < 0.8


@pytest.mark.parametrize("angle", [90, 60, 40])
def test_a_junction_lies_where_the_roads_meet(angle):
    graph = traced(drawn(spoke(0), spoke(angle, 0), width=14))
    assert np.hypot(*(graph.xy[graph.degree == 3][0] - (150, -150))) < 2


@pytest.mark.parametrize("angle", [0, 25, 40])
def test_roads_run_straight_to_the_border(angle):
    graph = traced(drawn(spoke(angle, -300, 300), width=12))
    assert graph.nodes.distance(graph.footprint.boundary).max() < 1e-9
    assert graph.edges.length_m.item() == pytest.approx(300 / np.cos(np.radians(angle)), rel=0.01)


def test_bumps_pinholes_and_specks_make_no_roads():
    mask = drawn(spoke(0), width=14)
    mask[138:145, 100:104] = mask[50:58, 50:59] = True
    mask[149:152, 200:204] = False
    assert len(traced(mask).edges) == 1


def test_weak_evidence_joins_roads_but_makes_none():
    probability = drawn(spoke(0)) * 0.9
    probability[:, 130:170] /= 3
    probability += drawn([(30, 50), (270, 50)], [(60, 160), (60, 250)]) * 0.3
    graph = traced(probability)
    assert len(graph.edges) == 1
    assert graph.edges.support.item() == pytest.approx(0.8, abs=0.01)
    assert len(traced(probability, weak_threshold=0.5).edges) == 2


def test_a_weak_median_does_not_fuse_carriageways():
    probability = np.maximum(SHAPES["carriageways"][0] * 0.9, drawn(spoke(0)) * 0.35)
    assert len(traced(probability).edges) == 2


def test_an_empty_result_says_why():
    with pytest.warns(rg.RoadGraphWarning, match="No roads were found"):
        graph = traced(np.zeros((40, 50)))
    assert graph.is_empty
    assert graph.footprint.area == 2000


def test_an_inverted_mask_is_refused():
    with pytest.raises(rg.InputError, match="inverted"):
        traced(~SHAPES["wide crossing"][0])


def test_noise_is_refused():
    with pytest.raises(rg.InputError, match="noise or a grey photograph"):
        traced(np.random.default_rng(0).random((300, 300)) < 0.35)


def test_a_dense_town_of_wide_broken_roads_is_not_noise():
    streets, gaps = np.arange(900) % 60 < 8, np.abs(np.arange(900) % 60 - 34) < 5
    assert (traced((streets[:, None] | streets) & ~gaps).degree == 1).sum() > 400


@pytest.mark.realdata
def test_a_grey_photograph_is_refused(data):
    photo = cv2.imread(str(data / "imagery/massachusetts/test/valid02_sat.jpg"), cv2.IMREAD_GRAYSCALE)
    with pytest.raises(rg.InputError, match="image="):
        traced(photo)
