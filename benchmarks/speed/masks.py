"""Masks, the whole job, and start-up."""

from pathlib import Path

import cv2
import numpy as np
import rasterio

import roadgraph as rg
from benchmarks.common import data_folder
from benchmarks.speed.harness import Job, run_command, run_python
from roadgraph.raster.evidence import tile_grid
from roadgraph.raster.thinning import thin

SKNW_SCRIPT = """
import sys, cv2, geopandas, shapely, sknw, skimage.morphology
skeleton = skimage.morphology.skeletonize(cv2.imread(sys.argv[1], 0) > 127)
graph = sknw.build_sknw(skeleton.astype("uint16"), multi=True, iso=False)
lines = [shapely.LineString(edge["pts"][:, ::-1]) for *_, edge in graph.edges(data=True)]
geopandas.GeoSeries(lines, crs=3857).to_file(sys.argv[2])
"""


def city_square(side_m: float, place: str = "liege") -> rg.RoadGraph:
    graph = rg.from_osm(data_folder() / "osm" / f"{place}.osm.pbf")
    centre = np.median(graph.xy, axis=0).round()
    return graph.clip((*(centre - side_m / 2), *(centre + side_m / 2)))


def usual_tracing(mask: np.ndarray) -> object:
    import sknw
    from skimage.morphology import skeletonize

    radius = cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_L2, 5)
    graph = sknw.build_sknw(skeletonize(mask).astype(np.uint16), multi=True, iso=False)
    return [2 * radius[tuple(edge["pts"].T)].mean() for *_, edge in graph.edges(data=True)]


def tracing(large: bool, folder: Path) -> Job:
    raster = rg.to_mask(city_square(8192 if large else 2560), resolution_m=1)
    rg.write_mask(raster, folder / "mask.tif")
    mask = raster.levels > 0
    return Job(
        mask.size / 1e6,
        "Mpx",
        lambda: rg.from_mask(mask, resolution_m=1),
        {"scikit-image, OpenCV, sknw": lambda: usual_tracing(mask)},
        [
            "extract",
            "--mask",
            folder / "mask.tif",
            "-o",
            folder / "roads.gpkg",
            "--repair",
            "none",
            "--no-grade",
        ],
    )


def from_skeleton(large: bool, folder: Path) -> Job:
    skeleton = thin(rg.to_mask(city_square(8192 if large else 2560), resolution_m=1).levels > 0)

    def by_sknw() -> object:
        import sknw

        return sknw.build_sknw(skeleton.view(np.uint8), multi=True, iso=False)

    return Job(
        skeleton.size / 1e6, "Mpx", lambda: rg.from_skeleton(skeleton, resolution_m=1), {"sknw": by_sknw}
    )


def chips(large: bool, folder: Path) -> Job:
    levels, count = rg.simulate.simulate_mask(city_square(2600), seed=0).levels, 20 if large else 2
    (folder / "chips").mkdir()
    for number, window in enumerate(tile_grid(levels.shape, 512, 512)[:count]):
        cv2.imwrite(str(folder / f"chips/{number}.png"), levels[window.slices])
    return Job(
        count,
        "chips",
        lambda: rg.extract_each(folder / "graphs", mask=folder / "chips", resolution_m=1),
        command=["extract", "--mask", folder / "chips", "--each", "--resolution", 1, "-o", folder / "graphs"],
    )


def writing(large: bool, folder: Path) -> Job:
    raster = rg.to_mask(city_square(8192 if large else 2560), resolution_m=1)

    def by_rasterio() -> None:
        grid = {"height": raster.shape[0], "width": raster.shape[1], "transform": raster.transform}
        layout = {"count": 1, "dtype": "uint8", "tiled": True, "compress": "deflate"}
        with rasterio.open(folder / "peer.tif", "w", crs=raster.crs, **grid, **layout) as file:
            file.write(raster.levels, 1)

    return Job(
        raster.levels.size / 1e6,
        "Mpx",
        lambda: rg.write_mask(raster, folder / "mask.tif"),
        {"rasterio": by_rasterio},
    )


def clipping(large: bool, folder: Path) -> Job:
    graph = city_square(12_000 if large else 2560)
    area = graph.footprint.centroid.buffer(4000 if large else 850)
    network = rg.to_networkx(graph)

    def by_osmnx() -> object:
        import osmnx

        return osmnx.truncate.truncate_graph_polygon(network, area)

    return Job(len(graph.ends), "edges", lambda: graph.clip(area), {"osmnx": by_osmnx})


def whole_job(large: bool, folder: Path) -> Job:
    raster = rg.simulate.simulate_mask(city_square(4800 if large else 1500), seed=0)
    rg.write_mask(raster, folder / "mask.tif")
    command = ["extract", "--mask", folder / "mask.tif", "-o", folder / "roads.gpkg"]
    return Job(raster.levels.size / 1e6, "Mpx", lambda: rg.extract(mask=folder / "mask.tif"), command=command)


def new_process(large: bool, folder: Path) -> Job:
    """The whole command, repair and grading included, beside a script that only traces."""
    levels = rg.simulate.simulate_mask(city_square(1500 if large else 480), seed=0).levels
    cv2.imwrite(str(folder / "mask.png"), levels)
    command = ["extract", "--mask", folder / "mask.png", "--resolution", 1, "-o", folder / "roads.gpkg"]
    script = ["-c", SKNW_SCRIPT, folder / "mask.png", folder / "peer.gpkg"]
    return Job(
        levels.size / 1e6, "Mpx", lambda: run_command(command), {"sknw script": lambda: run_python(*script)}
    )


def drawing(large: bool, folder: Path) -> Job:
    from rasterio.features import rasterize

    graph = city_square(8192 if large else 2560)
    grid = rg.to_mask(graph, resolution_m=1)
    return Job(
        grid.levels.size / 1e6,
        "Mpx",
        lambda: rg.to_mask(graph, resolution_m=1),
        {
            "rasterio": lambda: rasterize(
                graph.edges.buffer(3.5), grid.shape, transform=grid.transform, dtype="uint8"
            )
        },
    )


CASES = {
    "`from_mask`, with widths": tracing,
    "`from_skeleton`": from_skeleton,
    "`extract` from a simulated mask": whole_job,
    "`extract_each`": chips,
    "A small mask in a new process": new_process,
    "`to_mask`": drawing,
    "`write_mask`": writing,
    "`clip`": clipping,
}
