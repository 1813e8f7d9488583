import io
import re
import shutil

import geopandas as gpd
import numpy as np
import pytest
import shapely
from matplotlib.colors import to_hex
from matplotlib.image import imread

import roadgraph as rg
from roadgraph.core.lines import Lines
from roadgraph.viz import styles
from tests.specimens import lines, village
from tests.viz.pages import contents

MARKUP = '</script></title><img src=x onerror="document.title=1"> $js & Ünï'
#: A cross whose middle is the middle of the window, which is too narrow to leave room for the legend.
CROSS = rg.RoadGraph.from_lines(
    lines([(-500, 0), (500, 0)], [(0, -500), (0, 500)], road_grade=["high", "low"], name=[MARKUP, "Side"])
)
SIDE, MIDDLE = 700, 350
PX_PER_M = SIDE / 1060
FLAGS = "gpu quic background-networking component-update sync"


def test_details_choose_what_the_page_holds():
    def columns(**options):
        return {
            c["name"]: c["texts"]
            for c in contents(rg.explore(village(), **options).html)["layers"][0]["columns"]
        }

    assert columns()["tags"] == ["x, y", "", "z", "x", "y"]
    assert columns(details=["lanes"]) == {"lanes": ["2", "1", "4"]}
    with pytest.raises(rg.InputError, match="No layer has a column 'lane'"):
        columns(details=["lane"])


def test_the_page_is_repeatable_and_links_nothing(tmp_path):
    page = rg.explore(village(), tmp_path / "map.html")
    assert page == rg.explore(village())
    assert (tmp_path / "map.html").read_text("utf-8") == page.html
    assert not re.search("https?:", page.html)
    with pytest.raises(rg.InputError, match=r"in \.html"):
        page.save(tmp_path / "map.png")


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("chromium is not on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as driver:
        flags = [f"--disable-{name}" for name in FLAGS.split()]
        yield driver.chromium.launch(executable_path=program, args=[*flags, "--no-first-run"])


@pytest.fixture
def visit(browser, tmp_path):
    """Open HTML from a file, and afterwards check that it raised no error and fetched nothing."""
    page, faults = browser.new_page(viewport={"width": SIDE, "height": SIDE}, offline=True), []
    page.set_default_timeout(120_000)
    page.on("pageerror", faults.append)
    page.on("console", lambda message: message.type == "error" and faults.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url)
    )

    def open_page(html):
        (tmp_path / "map.html").write_text(html, "utf-8")
        page.goto((tmp_path / "map.html").as_uri())
        return page

    yield open_page
    page.close()
    assert faults == []


def settled(page):
    page.locator("#map[aria-busy=false]").wait_for()
    return page


def colour(page, x, y):
    pixels = imread(io.BytesIO(settled(page).screenshot()))
    return to_hex(pixels[round(y), round(x)])


def metres_per_pixel(page):
    number, unit = settled(page).inner_text("#bar").split()
    return float(number) * {"m": 1, "km": 1000}[unit] / page.locator("#bar").bounding_box()["width"]


def test_roads_legend_scale_and_movement(visit):
    page = visit(rg.explore(CROSS).html)
    assert colour(page, 500, MIDDLE) == styles.VERMILION
    assert page.inner_text("#layers").split() == "Road grade High 1.0 km Low 1.0 km".split()  # noqa: SIM905
    assert metres_per_pixel(page) == pytest.approx(1 / PX_PER_M, rel=0.01)
    page.click("#zoom-in")
    assert metres_per_pixel(page) == pytest.approx(0.5 / PX_PER_M, rel=0.01)
    page.press("#map", "-")
    assert metres_per_pixel(page) == pytest.approx(1 / PX_PER_M, rel=0.01)
    page.press("#map", "+")
    page.mouse.move(500, 500), page.mouse.down(), page.mouse.move(500, 600, steps=3), page.mouse.up()
    assert (colour(page, 600, MIDDLE), colour(page, 600, MIDDLE + 100)) == (styles.PAPER, styles.VERMILION)
    page.click("#fit"), page.click("#layers button:has-text('High')")
    assert colour(page, 500, MIDDLE) == styles.PAPER


def test_users_text_stays_text(visit):
    graph = CROSS.assign(**{MARKUP: [MARKUP, "b"]})
    page = settled(visit(rg.explore(graph, title=MARKUP, column=MARKUP).html))
    page.mouse.move(500, MIDDLE + 3)
    assert page.locator("#tip dd").all_text_contents().count(MARKUP) == 2
    assert MARKUP in page.locator("#tip dt").all_text_contents()
    assert page.title() == page.text_content("h1") == page.text_content("label .label") == MARKUP
    assert page.locator("img").count() == 0
    page.mouse.move(500, 500)
    assert not page.is_visible("#tip")


def test_image_and_areas_switch_and_answer_the_pointer(visit):
    ring = shapely.box(100, -400, 400, -100) - shapely.box(200, -300, 300, -200)
    reach = gpd.GeoDataFrame({"minutes": [5]}, geometry=[ring])
    values = np.zeros((50, 50), bool)
    values[:, 44:] = True  # From x = 440 to 500, south of the middle.
    page = visit(rg.explore(CROSS, isochrones=reach, mask=values, resolution_m=10).html)
    band, hole, tint = ((MIDDLE + m * PX_PER_M, MIDDLE + 250 * PX_PER_M) for m in (150, 250, 470))
    assert colour(page, *hole) == styles.PAPER not in (colour(page, *band), colour(page, *tint))
    page.mouse.move(*band)
    assert page.inner_text("#tip header") == "Travel time: 5 min"
    page.mouse.move(*hole)
    assert not page.is_visible("#tip")
    page.click("label:has-text('Mask')")
    assert colour(page, *tint) == styles.PAPER


def test_a_notebook_shows_the_map_in_a_frame(visit):
    frame = visit(f"<meta charset=utf-8>{rg.explore(CROSS, title=MARKUP)._repr_html_()}").frame_locator(
        "iframe"
    )
    assert settled(frame).locator("h1").text_content() == MARKUP


def test_an_empty_graph_gives_an_empty_map(visit):
    assert colour(visit(rg.explore(rg.RoadGraph.empty()).html), MIDDLE, MIDDLE) == styles.PAPER


def test_moving_a_large_map_paints_no_roads_until_it_rests(visit):
    xy = np.random.default_rng(0).uniform(0, 30_000, (100_000, 1, 2)) + np.array([[0, 0], [90, 40]])
    ends = np.arange(200_000).reshape(-1, 2)
    graph = rg.RoadGraph.from_arrays(xy.reshape(-1, 2), ends, Lines.straight(xy[:, 0], xy[:, 1]))
    page = settled(visit(rg.explore(graph).html))
    moving, resting = page.evaluate(
        """async () => {
            const frame = () => new Promise(requestAnimationFrame), drawn = [0, 0];
            const prototype = CanvasRenderingContext2D.prototype, moveTo = prototype.moveTo;
            let phase = 0, clock = performance.now();
            performance.now = () => (clock += 1);  // However busy this machine is.
            prototype.moveTo = function (x, y) { drawn[phase]++; moveTo.call(this, x, y); };
            for (let k = 0; k < 20; k++) { panBy(k % 2 ? 5 : -5, 0); await frame(); }
            for (phase = 1; canvas.ariaBusy === "true"; await frame()) clock += 20;
            return drawn;
        }"""
    )
    assert moving < 10_000
    assert resting == 100_000


@pytest.mark.parametrize("name", ["other.gpkg", "other.graphml", "other.osm"])
def test_a_saved_graph_is_an_overlay_even_on_an_empty_map(tmp_path, name):
    rg.write(village(), tmp_path / name)
    data = contents(rg.explore(rg.RoadGraph.empty(), overlays={"Other": tmp_path / name}).html)
    assert [(layer["name"], layer["shape"]) for layer in data["layers"]] == [("Other", "lines")]


def test_a_layer_outside_the_frame_is_reported():
    town = rg.sample()
    lon_lat = town.nodes[:3].to_crs(4326).get_coordinates()
    swapped = gpd.GeoSeries.from_xy(lon_lat.y, lon_lat.x, crs=4326)
    with pytest.warns(rg.RoadGraphWarning, match="Clinics lies wholly outside"):
        rg.explore(town, overlays={"Clinics": swapped})
