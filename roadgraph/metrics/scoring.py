"""Score one map against another."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from roadgraph.core.errors import InputError, warn
from roadgraph.core.graph import RoadGraph
from roadgraph.core.progress import report
from roadgraph.core.workers import spread, workers
from roadgraph.metrics.apls import apls
from roadgraph.metrics.buffer import within_buffer
from roadgraph.metrics.controls import has_paths
from roadgraph.metrics.estimates import Estimate, harmonic_mean, ratio
from roadgraph.metrics.grades import match_grades
from roadgraph.metrics.masks import score_masks
from roadgraph.metrics.overlay import Overlay, overlay
from roadgraph.metrics.report import Report
from roadgraph.metrics.settings import Settings, benchmark_settings
from roadgraph.metrics.sources import load_map
from roadgraph.metrics.topo import topo

METRICS = ("buffer", "geo", "topo", "junctions", "apls", "apls_time", "grades", "mask")
#: Smaller maps do not pay for threads.
_THREAD_KM = 100.0


def score(
    proposal: Any,
    truth: Any,
    *,
    metrics: Iterable[str] | None = None,
    buffer_m: float | None = None,
    benchmark: str | None = None,
    settings: Settings | None = None,
    clip: Any = None,
    recall_on: Any = None,
    resolution_m: float | None = None,
    seed: int = 0,
) -> Report:
    """Measure how well a proposed road map agrees with the true one.

    Parameters
    ----------
    proposal, truth
        Each a `RoadGraph`, a GeoDataFrame, a networkx graph, a mask, or a file: saved graph, vector
        lines, OSM, mask or benchmark pickle. Their coordinate systems may differ.
    metrics
        Any of ``"buffer"``, ``"geo"``, ``"topo"``, ``"junctions"``, ``"apls"``, ``"apls_time"``,
        ``"grades"`` and ``"mask"``. By default the first five, then grades if both maps have them,
        and pixels if both are masks.
    buffer_m
        How near the other map a road must lie to count; 10 by default.
    benchmark
        ``"spacenet"``, ``"spacenet-sat2graph"`` or ``"cityscale"``: sets every parameter as that
        benchmark does, and turns clipping off.
    settings
        Your own parameters instead.
    clip
        Whether to score only inside the footprints that the maps have, as by default; or an area to
        score in, as `RoadGraph.clip` takes it.
    recall_on
        A boolean column of the truth, or a mask over its edges, marking the roads that could have
        been found, such as those that were driven. Only these can be missed, but a proposed road
        beside any true road is correct. APLS and TOPO see only the marked roads.
    resolution_m
        Metres per pixel, for a mask with no georeference.
    seed
        For the samples that APLS and TOPO draw on large graphs.

    Returns
    -------
    Report
        With an empty map on either side, every score is 0.

    Examples
    --------
    >>> import shapely
    >>> truth = RoadGraph.from_lines([shapely.LineString([(0, 0), (400, 0)])])
    >>> half = RoadGraph.from_lines([shapely.LineString([(0, 0), (190, 0)])])
    >>> report = score(half, truth)
    >>> round(report.precision, 3), round(report.recall, 3), round(report.apls, 3)
    (1.0, 0.5, 0.286)
    """
    settings = _choose_settings(benchmark, settings, buffer_m)
    names = check_metrics(metrics)
    if seed < 0:
        raise InputError(f"seed must be 0 or more, not {seed}.")
    (found, found_mask), (real, real_mask) = (load_map(s, resolution_m, benchmark) for s in (proposal, truth))
    names = _applicable(names, found, real, found_mask is not None and real_mask is not None)
    clip = benchmark is None if clip is None else clip
    area = None if isinstance(clip, bool | np.bool_) else clip
    threads = 1 if found.length_km + real.length_km < _THREAD_KM else None
    with workers(threads):
        maps = overlay(found, real, area, area is None and bool(clip), recall_on)
    if maps.alignment.fault:
        warn(maps.alignment.fault)
    if maps.crs is not None:
        settings = replace(settings, apls=replace(settings.apls, window=None))
    notes = maps.notes + _notes(maps, names, settings)
    if len(maps.wanted) and names & {"apls", "apls_time"} and not has_paths(maps.wanted, settings.apls):
        names -= {"apls", "apls_time"}
        notes.append("APLS is not measured: the truth has no path within the benchmark's part of the tile.")

    with workers(threads):
        figures = _measure(names, maps, settings, seed)
    values: dict[str, Any] = {name: figure.value for name, figure in figures.items()}
    return Report(
        proposal_km=float(maps.proposal.lines.length.sum() / 1000),
        truth_km=float(maps.wanted.lines.length.sum() / 1000),
        **values,
        grades=match_grades(maps.proposal.graph, maps.truth, settings.buffer_m)
        if "grades" in names
        else None,
        mask=score_masks(found_mask, real_mask, clip=area) if "mask" in names else None,
        intervals={name: interval for name, figure in figures.items() if (interval := figure.interval)},
        offset_m=maps.alignment.offset_m,
        misaligned=maps.alignment.fault is not None,
        notes=tuple(notes),
        settings=settings,
        benchmark=benchmark,
        seed=seed,
        clipped=maps.clipped,
        _maps=maps,
    )


def _choose_settings(benchmark: str | None, settings: Settings | None, buffer_m: float | None) -> Settings:
    if benchmark is not None:
        if settings is not None:
            raise InputError("benchmark sets every parameter; give either it or settings.")
        settings = benchmark_settings(benchmark)
    settings = settings or Settings()
    return settings if buffer_m is None else replace(settings, buffer_m=float(buffer_m))


def check_metrics(metrics: Iterable[str] | None) -> set[str] | None:
    """Refuse unknown names."""
    if metrics is None:
        return None
    names = {name.strip().lower() for name in ([metrics] if isinstance(metrics, str) else metrics)}
    if unknown := sorted(names - set(METRICS)):
        raise InputError(f"There is no metric {unknown[0]!r}; choose among {', '.join(METRICS)}.")
    return names


def _applicable(names: set[str] | None, found: RoadGraph, real: RoadGraph, both_masks: bool) -> set[str]:
    ungraded = [
        side
        for side, graph in (("proposal", found), ("truth", real))
        if "road_grade" not in (edges := graph.edges) or edges["road_grade"].isna().all()
    ]
    if names is None:
        return {*METRICS[:5], *["grades"] * (not ungraded), *["mask"] * both_masks}
    if "grades" in names and ungraded and not (found.is_empty or real.is_empty):
        raise InputError(f"The {ungraded[0]} has no road_grade column to score; `grade` adds one.")
    if "mask" in names and not both_masks:
        raise InputError("The mask metric needs two masks; `to_mask` draws one from a graph.")
    return names


def _notes(maps: Overlay, names: set[str], settings: Settings) -> list[str]:
    notes = []
    offset = float(np.hypot(*maps.alignment.offset_m or (0, 0)))
    if not maps.alignment.fault and offset > settings.apls.snap_m / 2:
        notes.append(f"The proposal is offset from the truth by about {offset:.1f} m on the whole.")
    edges = maps.proposal.graph.edges
    if "grades" in names and "road_grade" in edges and (bare := edges["road_grade"].isna()).any():
        km = edges["length_m"][bare].sum() / 1000
        notes.append(f"{km:,.2f} km of the proposal have no grade, and no part in the grade scores.")
    return notes


def _measure(names: set[str], maps: Overlay, settings: Settings, seed: int) -> dict[str, Estimate]:
    """Measure all but grades and pixels."""
    proposal, truth, wanted = maps.proposal, maps.truth, maps.wanted
    figures: dict[str, Estimate] = {}

    def add(prefix: str, precision: float, recall: float) -> None:
        shares = {"precision": precision, "recall": recall, "f1": float(harmonic_mean(precision, recall))}
        figures.update({prefix + name: Estimate(float(share)) for name, share in shares.items()})

    if "buffer" in names:
        report("Buffer")
        sides = ((proposal, truth), (wanted, proposal))
        near = spread(lambda side: within_buffer(*side, settings.buffer_m).length_m, sides)
        add("", *ratio(near, [proposal.lines.length.sum(), wanted.lines.length.sum()]).round(9))
        figures |= {"correct_km": Estimate(near[0] / 1000), "found_km": Estimate(near[1] / 1000)}
    if names & {"geo", "junctions"}:
        from roadgraph.metrics.geo import geo, junctions

        report("GEO and junctions")
        for name, prefix, match in (("geo", "geo_", geo), ("junctions", "junction_", junctions)):
            if name in names:
                precision, recall = match(proposal, truth, settings)
                add(prefix, precision, recall if wanted is truth else match(proposal, wanted, settings)[1])
    if "topo" in names:
        precision, recall, f1 = topo(proposal, wanted, settings.topo, seed)
        add("topo_", precision, recall)
        figures["topo_f1"] = f1
    for name in sorted(names & {"apls", "apls_time"}):
        forth, back, both = apls(proposal, wanted, settings.apls, seed, by_time=name == "apls_time")
        figures |= {name: both, f"{name}_truth_to_proposal": forth, f"{name}_proposal_to_truth": back}
    return figures
