import geopandas as gpd
import numpy as np
import pytest
import shapely
from affine import Affine
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

import roadgraph as rg
from roadgraph.viz import styles
from tests.specimens import EAST, NORTH, lines, village

GRADED = village().assign(road_grade=["high", "medium", "low", "low", "low", None])


def draw(*arguments, **options):
    return rg.plot(*arguments, ax=Figure(figsize=(6, 6), dpi=200).subplots(), **options)


def colours(ax, *places, origin=(EAST, NORTH)):
    """The colours that were really drawn at these places."""
    canvas = FigureCanvasAgg(ax.figure)
    canvas.draw()
    pixels = np.asarray(canvas.buffer_rgba())[::-1]
    return [to_hex(pixels[int(y), int(x)] / 255) for x, y in ax.transData.transform(np.add(places, origin))]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts() if text.get_text()]


def test_roads_are_drawn_by_grade():
    ax = draw(GRADED)
    assert colours(ax, (50, 0), (150, 0), (100, -40), (50, 100)) == [
        styles.VERMILION,
        styles.ORANGE,
        styles.SLATE,
        styles.PAPER,
    ]
    assert legend(ax) == ["High (100 m)", "Medium (100 m)", "Low (338 m)", "No grade (100 m)"]


def test_the_scale_is_true_and_follows_a_zoom():
    ax = draw(GRADED)
    for width, label, metres in ((1000, "200 m", 200), (12_000, "2 km", 2000)):
        ax.set_xlim(EAST, EAST + width)
        assert (ax.texts[0].get_text().strip(), ax.lines[0].get_xdata()[1] * width) == (label, metres)


def test_a_report_shows_its_errors_and_breaks():
    report = rg.score(village().subgraph([10, 11, 12, 15]), village().subgraph([10, 11, 12, 13, 14]))
    ax = draw(report)
    assert colours(ax, (350, 300), (100, -20)) == [styles.VERMILION, styles.BLUE]
    assert [entry.split()[0] for entry in legend(ax)] == ["False", "Missed", "Matched", "Costliest"]


def test_edits_isochrones_and_overlays_in_other_systems():
    edits = rg.Edits.for_graph(GRADED, lines([(EAST + 200, NORTH), (EAST + 300, NORTH + 300)]).geometry)
    ring = shapely.Point(EAST + 100, NORTH + 200).buffer(80) - shapely.Point(EAST + 100, NORTH + 200).buffer(
        30
    )
    reach = gpd.GeoDataFrame({"minutes": [5]}, geometry=[ring], crs=GRADED.crs).to_crs(4326)
    clinic = gpd.GeoSeries.from_xy([EAST + 350], [NORTH], crs=GRADED.crs).to_crs(3857)
    ax = draw(GRADED, edits=edits, isochrones=reach, overlays={"Clinics": clinic})
    added, point, hole, band = colours(ax, (250, 150), (350, 0), (100, 200), (150, 200))
    assert (added, point, hole) == (styles.BLUE, styles.INDIGO, styles.PAPER)
    assert band != styles.PAPER
    assert {"5 min", "New road (316 m)", "Clinics (1)"} < set(legend(ax))


def test_an_image_lies_under_its_roads():
    photo = np.full((300, 400, 3), 100, np.uint8)
    photo[:150, :200] = (200, 40, 40)
    graph = rg.RoadGraph.from_lines(
        lines([(20, -500), (780, -500)], [(700, -30), (700, -400)]), meta={"resolution_m": 2}
    )
    assert colours(draw(graph, image=photo), (380, -280), (420, -280), (300, -500), origin=(0, 0)) == [
        "#c82828",
        "#646464",
        "#ffffff",
    ]


def test_a_mask_in_degrees_is_warped_into_place():
    values = np.zeros((200, 300), bool)
    values[:100, 150:] = True
    lon, lat = (
        gpd.GeoSeries.from_xy([EAST + 250], [NORTH + 150], crs=GRADED.crs)
        .to_crs(4326)
        .get_coordinates()
        .iloc[0]
    )
    mask = rg.Raster(values, Affine(2e-5, 0, lon - 150 * 2e-5, 0, -2e-5, lat + 100 * 2e-5), 4326)
    tinted, *plain = colours(draw(GRADED, mask=mask), (260, 160), (240, 160), (260, 140))
    assert plain == [styles.PAPER] * 2 != [tinted] * 2


def test_a_mask_given_as_the_image_is_drawn_as_a_mask(tmp_path):
    rg.write_mask(rg.to_mask(GRADED.assign(width_m=20)), tmp_path / "mask.tif")
    as_image, as_mask = (draw(GRADED, **{kind: tmp_path / "mask.tif"}) for kind in ("image", "mask"))
    assert colours(as_image, (50, 7), (50, 60)) == colours(as_mask, (50, 7), (50, 60)) != [styles.PAPER] * 2


def test_a_south_up_mask_across_the_antimeridian():
    values = np.zeros((200, 200), bool)
    values[:100, 100:] = True  # The south-east.
    mask = rg.Raster(values, Affine(2e-5, 0, 179.998, 0, 2e-5, -17.002), 4326)
    graph = rg.from_lines(lines([(179.998, -16.999), (-179.998, -16.999), (-179.998, -17.002)], crs=4326))
    places = gpd.GeoSeries.from_xy([-179.9995, 179.9995], [-17.0003] * 2, crs=4326).to_crs(graph.crs)
    east, west = colours(draw(graph, mask=mask), *places.get_coordinates().to_numpy(), origin=(0, 0))
    assert east != west == styles.PAPER


def test_openstreetmap_is_credited():
    town = rg.sample()
    for shown in (town, rg.score(town.replace(meta={}), town, metrics=["buffer"])):
        assert any("OpenStreetMap" in text.get_text() for text in draw(shown).texts)


def test_text_is_not_taken_for_mathematics():
    ax = draw(village().assign(kind=["_hidden", r"$\bad{$"] * 3), column="kind", title=r"$\worse{$")
    FigureCanvasAgg(ax.figure).draw()
    assert sorted(entry.split()[0] for entry in legend(ax)) == [r"$\bad{$", "_hidden", "kind"]


@pytest.mark.parametrize("graph", [GRADED, rg.RoadGraph.empty()])
def test_saving_leaves_no_figure_open(tmp_path, graph):
    before = pyplot.get_fignums()
    rg.plot(graph, tmp_path / "map.svg")
    assert "<svg" in (tmp_path / "map.svg").read_text("utf-8")
    assert pyplot.get_fignums() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"column": "speed"}, "no column 'speed'"),
        ({"overlays": {"Wells": gpd.GeoSeries.from_xy([1], [2])}}, "Wells and the roads must both"),
        ({"overlays": {"Wells": [1, 2]}}, "Wells must be a GeoDataFrame"),
        ({"mask": np.ones((9, 9)), "resolution_m": 1}, "both be georeferenced"),
        ({"mask": rg.Raster(np.ones((9, 9)), Affine.scale(1, -1), 32633)}, "does not cover the roads"),
    ],
)
def test_bad_layers_are_refused(options, message):
    with pytest.raises(rg.InputError, match=message):
        draw(GRADED, **options)
