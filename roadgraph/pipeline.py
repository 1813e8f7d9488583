"""The whole job: trace each source, repair it, fuse the sources, and grade the roads."""

import dataclasses
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd

import roadgraph as rg
from roadgraph.core.arrays import Array
from roadgraph.core.crs import WGS84, as_area
from roadgraph.core.errors import InputError, RoadGraphError, warn
from roadgraph.core.files import FilePath, check_output, existing
from roadgraph.core.graph import RoadGraph
from roadgraph.core.progress import report, track
from roadgraph.core.workers import workers
from roadgraph.raster.evidence import Cropped, Evidence
from roadgraph.raster.tiles import Inline, Tiling, for_worker, outcome, running

Repair: TypeAlias = Literal["learned", "paper"] | None
Options: TypeAlias = Mapping[str, Any] | None

#: How much of a raster around `within` is used, so that tracing, repair and grading see past its border.
CONTEXT_M = 500.0


def extract(
    *,
    image: Any = None,
    mask: Any = None,
    tracks: Any = None,
    resolution_m: float | None = None,
    within: Any = None,
    repair: Repair = "learned",
    grade: bool = True,
    register: bool = True,
    model: Any = None,
    tiling: Tiling | None = None,
    image_options: Options = None,
    mask_options: Options = None,
    track_options: Options = None,
) -> RoadGraph:
    """Turn imagery, a road mask, GPS tracks, or several together, into one graded graph.

    Parameters
    ----------
    image, mask, tracks
        The sources, as paths or objects in memory: see `from_image`, `from_mask` and `from_tracks`.
        A raster may be of any size, a VRT, or a folder of adjoining GeoTIFFs. Several sources are
        fused, and the column ``sources`` then says which support each edge.
    resolution_m
        Metres per pixel, for a raster with no georeference.
    within
        Keep only this area: a polygon or ``(west, south, east, north)`` in longitude and latitude (in
        metres, for a raster with no georeference), or a GeoDataFrame or vector file in any system.
    repair
        ``"learned"``, ``"paper"`` for the imagery paper's endpoint matching, or None. Roads from
        tracks are never repaired: their gaps are already closed wherever a trip drove through.
    grade
        Give each edge a ``road_grade`` and its three probabilities.
    register
        Of several sources, move the later ones onto the first if they are offset from it; see `fuse`.
    model
        A FORCE-Net of your own, for `image`.
    tiling
        Workers and resuming for large inputs. It never changes the result.
    image_options, mask_options, track_options
        Further keywords for `from_image`, `from_mask` and `from_tracks`.

    Examples
    --------
    >>> graph = extract(mask=rg.to_mask(rg.sample(), resolution_m=2))
    >>> {"road_grade", "width_m", "origin"} <= set(graph.edges)
    True
    """
    if image is None and mask is None and tracks is None:
        raise InputError("Give at least one source: an image, a mask or tracks.")
    if repair not in ("learned", "paper", None):
        raise InputError(f"repair must be 'learned', 'paper' or None, not {repair!r}.")
    if model is not None and image is None:
        raise InputError("The model finds roads in an image, but no image was given.")
    with workers(tiling.workers if tiling else None):
        graphs = {}  # The most exactly drawn source leads the fusion.
        if mask is not None:
            options = {"resolution_m": resolution_m, **(mask_options or {})}
            graphs["mask"] = _from_mask(mask, options, within, repair, tiling)
        if image is not None:
            options = {"resolution_m": resolution_m, "model": model, **(image_options or {})}
            graphs["image"] = _from_image(image, options, within, repair, tiling)
        if tracks is not None:
            graphs["tracks"] = rg.from_tracks(
                tracks, **{"within": within, "tiling": tiling, **(track_options or {})}
            )

        graph = rg.fuse(graphs, register=register) if len(graphs) > 1 else next(iter(graphs.values()))
        if grade:
            graph = rg.grade(graph)
    if within is None or graph.is_empty:
        return graph
    area = _area(within, graph.crs, graph.xy)
    if graph.footprint is not None and not graph.footprint.intersects(area):
        raise InputError("The area lies outside the data. Bounds are in longitude and latitude.")
    return graph.clip(area)


def _area(within: Any, crs: Any, near: Array) -> Any:
    return as_area(within, crs, assume=None if crs is None else WGS84, near=near)


def _around(evidence: Evidence, within: Any) -> Evidence:
    if within is None:
        return evidence
    corners = evidence.to_metres(np.array([(0, 0), (0, 1), (1, 0), (1, 1)]) * evidence.shape[::-1])
    return Cropped(evidence, _area(within, evidence.metric_crs, corners).buffer(CONTEXT_M))


def _from_mask(
    mask: Any, options: dict[str, Any], within: Any, repair: Repair, tiling: Tiling | None
) -> RoadGraph:
    opening = {
        key: options.pop(key) for key in ("resolution_m", "transform", "crs", "full_scale") if key in options
    }
    evidence = _around(rg.open_mask(mask, **opening), within)
    return _repaired(rg.from_mask(evidence, tiling=tiling, **options), repair, evidence)


def _from_image(
    image: Any, options: dict[str, Any], within: Any, repair: Repair, tiling: Tiling | None
) -> RoadGraph:
    """Segment once, into a file that tracing and repair then read at their own pace."""
    threshold, keep = options.pop("threshold", 0.5), options.pop("output", None)
    source = rg.nn.image_evidence(image, **options)
    if keep is not None:
        check_output(keep, image)
    with tempfile.TemporaryDirectory(prefix="roadgraph-") as folder:
        path = keep or Path(folder, "probabilities.tif")
        rg.write_mask(_around(source, within), path, tiling=tiling, stage="Finding roads")
        evidence = rg.open_mask(path)
        here = tiling and dataclasses.replace(tiling, executor=None, resume=None)  # The file is local.
        graph = rg.nn.trace_probabilities(evidence, source, threshold=threshold, tiling=here)
        return _repaired(graph, repair, evidence)


def _repaired(graph: RoadGraph, method: Repair, evidence: Evidence) -> RoadGraph:
    if method is None:
        return graph
    report("Repairing")
    return rg.repair(graph, method=method, evidence=evidence)


def extract_each(
    output: FilePath,
    *,
    image: FilePath | None = None,
    mask: FilePath | None = None,
    suffix: str = ".gpkg",
    tiling: Tiling | None = None,
    **options: Any,
) -> pd.DataFrame:
    """Extract every raster in a folder as a scene of its own, and write one graph for each.

    Parameters
    ----------
    output
        The folder to write to. ``chip.tif`` becomes ``chip.gpkg``.
    image, mask
        The folder of images, or else of masks.
    suffix
        The format to write, as for `write`.
    tiling
        Its workers each take one chip at a time.
    **options
        As for `extract`.

    Returns
    -------
    pandas.DataFrame
        For each chip: its ``output``, ``edges`` and ``length_km``, or else the ``error`` that stopped
        it. A chip that fails does not stop the others, and is warned of.
    """
    from roadgraph.io.formats import check_writable
    from roadgraph.raster.sources import raster_files

    kind, source = ("mask", mask) if image is None else ("image", image)
    if source is None or (image is not None and mask is not None) or not existing(source).is_dir():
        raise InputError("Independent chips come from one folder, of either images or masks.")
    chips = raster_files(existing(source).resolve())
    stems = pd.Index([chip.stem.lower() for chip in chips])
    if stems.has_duplicates:
        raise InputError(f"Two chips are called {stems[stems.duplicated()][0]}, and would share one output.")
    folder = Path(output).expanduser().resolve()
    check_writable(folder.with_name(f"chip{suffix}"))
    folder.mkdir(exist_ok=True)

    tiling = tiling or Tiling()
    options["tiling"] = dataclasses.replace(tiling, executor=None, workers=1)
    rows = {}
    with running(tiling) as executor:
        calls = {
            chip.name: for_worker(
                tiling, 1, _write_chip, folder / (chip.stem + suffix), {kind: chip, **options}
            )
            for chip in chips
        }
        jobs = ((name, executor.submit(call)) for name, call in calls.items())
        for name, job in track(jobs if isinstance(executor, Inline) else list(jobs), "Chips", len(chips)):
            try:
                rows[name] = outcome(job, executor)
            except (RoadGraphError, OSError) as error:
                rows[name] = {"error": str(error)}
                warn(f"{name} failed: {error}")
    table = pd.DataFrame(
        list(rows.values()), pd.Index(rows, name="chip"), ["output", "edges", "length_km", "error"]
    )
    return table.astype({"edges": "Int64"})


def _write_chip(output: Path, options: dict[str, Any]) -> dict[str, Any]:
    graph = extract(**options)
    rg.write(graph, output)
    return {"output": str(output), "edges": len(graph.ends), "length_km": graph.length_km}
