"""Score one map against another."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import shapely

from roadgraph.core.crs import as_area, reproject_area
from roadgraph.core.errors import InputError, warn
from roadgraph.core.graph import RoadGraph
from roadgraph.core.progress import report
from roadgraph.metrics import apls
from roadgraph.metrics.alignment import Alignment, align, far_apart
from roadgraph.metrics.breaks import Maps
from roadgraph.metrics.buffer import within_buffer
from roadgraph.metrics.estimates import Estimate, harmonic_mean, ratio
from roadgraph.metrics.grades import match_grades
from roadgraph.metrics.masks import score_masks
from roadgraph.metrics.network import Network
from roadgraph.metrics.report import Report
from roadgraph.metrics.settings import AplsSettings, Settings, benchmark_settings
from roadgraph.metrics.sources import load_map
from roadgraph.metrics.topo import topo

METRICS = ("buffer", "geo", "topo", "junctions", "apls", "apls_time", "grades", "mask")
_WANTED = "_recall_on"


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
        Whether to score only inside the proposal's footprint, as by default; or an area to score in,
        as `RoadGraph.clip` takes it.
    recall_on
        A boolean column of the truth, or a mask over its edges, marking the roads that could have
        been found, such as those that were driven. Only these can be missed, but a proposed road
        beside any true road is correct.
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
    >>> truth = RoadGraph.from_lines([shapely.LineString([(0, 0), (400, 0)])])
    >>> half = RoadGraph.from_lines([shapely.LineString([(0, 0), (190, 0)])])
    >>> report = score(half, truth)
    >>> round(report.precision, 3), round(report.recall, 3), round(report.apls, 3)
    (1.0, 0.5, 0.286)
    """
    settings = choose_settings(benchmark, settings, buffer_m)
    names = check_metrics(metrics)
    (found, found_mask), (real, real_mask) = (load_map(s, resolution_m, benchmark) for s in (proposal, truth))
    if (found.crs is None) != (real.crs is None):
        has, lacks = ("truth", "proposal") if found.crs is None else ("proposal", "truth")
        raise InputError(
            f"The {has} has a coordinate system and the {lacks} has none; give both one, or neither."
        )
    if found.crs is not None:
        settings = replace(settings, apls=replace(settings.apls, window=None))
    names = _applicable(names, found, real, found_mask is not None and real_mask is not None)
    if recall_on is not None:
        real = real.assign(**{_WANTED: _wanted_edges(real, recall_on)})

    area = _area(found, benchmark is None if clip is None else clip)
    found, real, maps, alignment = _overlay(found, real, area)
    if alignment.fault:
        warn(alignment.fault)
    notes = _notes(found, real, alignment, names, settings)
    figures = _measure(names, maps, settings, seed)
    if "apls_time" in names:
        figures |= _apls_by_time(found, real, maps, settings.apls, seed)
    grades = match_grades(found, real, maps.truth, settings.buffer_m) if "grades" in names else None
    values: dict[str, Any] = {name: figure.value for name, figure in figures.items()}
    return Report(
        proposal_km=float(maps.proposal.lines.length.sum() / 1000),
        truth_km=float(maps.wanted.lines.length.sum() / 1000),
        **values,
        grades=grades,
        mask=score_masks(found_mask, real_mask) if "mask" in names else None,
        intervals={name: interval for name, figure in figures.items() if (interval := figure.interval)},
        offset_m=alignment.offset_m,
        notes=tuple(notes),
        settings=settings,
        benchmark=benchmark,
        seed=seed,
        clipped=area is not None,
        _maps=maps,
    )


def choose_settings(benchmark: str | None, settings: Settings | None, buffer_m: float | None) -> Settings:
    """Settle the three ways of giving parameters."""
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


def _wanted_edges(truth: RoadGraph, recall_on: Any) -> Any:
    edges = truth.edges
    if isinstance(recall_on, str):
        if recall_on not in edges:
            raise InputError(f"The truth has no column {recall_on!r} for recall_on.")
        if not edges[recall_on].dropna().isin([True, False]).all():
            raise InputError(f"The truth's column {recall_on!r} must hold only true and false, or 1 and 0.")
        recall_on = edges[recall_on].astype("boolean")
    return edges.index.isin(truth.subgraph(recall_on).edges.index)


def _area(proposal: RoadGraph, clip: Any) -> Any:
    if isinstance(clip, bool | np.bool_):
        return proposal.footprint if clip else None
    return as_area(clip, proposal.crs)


def _overlay(found: RoadGraph, real: RoadGraph, area: Any) -> tuple[RoadGraph, RoadGraph, Maps, Alignment]:
    """Bring both maps into the proposal's coordinate system and the area, and see how they line up."""
    crs = real.crs if found.is_empty and area is None else found.crs
    if distant := far_apart(found, real):
        real = real.subgraph([])
    proposal, truth = Network.of(found), Network.of(real, crs)
    alignment = Alignment(None, distant) if distant else align(proposal, truth)
    if area is not None and not shapely.covers(area, shapely.multilinestrings(found.edges.geometry.array)):
        found = found.clip(area) if not found.is_empty else found
        proposal = Network.of(found)
    if area is not None and not real.is_empty:
        real = real.clip(reproject_area(area, found.crs, real.crs))
        truth = Network.of(real, crs)
    wanted = Network.of(_wanted(real), crs) if _WANTED in real.edges else truth
    return found, real, Maps(proposal, truth, wanted, crs), alignment


def _wanted(truth: RoadGraph) -> RoadGraph:
    return truth.subgraph(truth.edges[_WANTED]) if _WANTED in truth.edges else truth


def _notes(
    found: RoadGraph, real: RoadGraph, alignment: Alignment, names: set[str], settings: Settings
) -> list[str]:
    notes = [alignment.fault] if alignment.fault else []
    for side, graph in (("proposal", found), ("truth", _wanted(real))):
        if graph.is_empty:
            notes.append(f"The {side} has no roads in the area scored, so the scores are 0.")
    offset = float(np.hypot(*alignment.offset_m or (0, 0)))
    if not alignment.fault and offset > settings.apls.snap_m / 2:
        notes.append(f"The proposal is offset from the truth by about {offset:.1f} m on the whole.")
    if "grades" in names and "road_grade" in (edges := found.edges):
        ungraded = edges["length_m"][pd.isna(edges["road_grade"])].sum()
        if ungraded:
            notes.append(
                f"{ungraded / 1000:,.2f} km of the proposal have no grade, and no part in those scores."
            )
    return notes


def _measure(names: set[str], maps: Maps, settings: Settings, seed: int) -> dict[str, Estimate]:
    """Measure the metrics that need only the shape of the maps."""
    proposal, truth, wanted = maps.proposal, maps.truth, maps.wanted
    figures: dict[str, Estimate] = {}

    def add(prefix: str, precision: float, recall: float) -> None:
        shares = {"precision": precision, "recall": recall, "f1": harmonic_mean(precision, recall)}
        figures.update({prefix + name: Estimate(float(share)) for name, share in shares.items()})

    if "buffer" in names:
        report("Buffer")
        sides = ((proposal, truth), (wanted, proposal))
        near = [within_buffer(network, other, settings.buffer_m).length_m for network, other in sides]
        add("", *ratio(near, [proposal.lines.length.sum(), wanted.lines.length.sum()]).round(9))
        figures |= {"correct_km": Estimate(near[0] / 1000), "found_km": Estimate(near[1] / 1000)}
    if names & {"geo", "junctions"}:
        from roadgraph.metrics.geo import geo, junctions

        report("GEO and junctions")
        matchers = {
            "geo": ("geo_", lambda real: geo(proposal, real, settings.geo_spacing_m, settings.geo_match_m)),
            "junctions": ("junction_", lambda real: junctions(proposal, real, settings.junction_m)),
        }
        for prefix, match in (matchers[name] for name in names & set(matchers)):
            precision, recall = match(truth)
            add(prefix, precision, recall if wanted is truth else match(wanted)[1])
    if "topo" in names:
        precision, recall, f1 = topo(proposal, wanted, settings.topo, seed)
        add("topo_", precision, recall)
        figures["topo_f1"] = f1
    if "apls" in names:
        figures |= _apls("apls", maps, (None, None, None), settings.apls, seed)
    return figures


def _apls_by_time(
    found: RoadGraph, real: RoadGraph, maps: Maps, settings: AplsSettings, seed: int
) -> dict[str, Estimate]:
    from roadgraph.core.speeds import PROFILES, edge_speeds

    usual = PROFILES["drive"].default_kph  # APLS heeds neither closures nor one-way roads.
    speeds = tuple(
        edge_speeds(graph).replace(0, usual).to_numpy(float) for graph in (found, real, _wanted(real))
    )
    return _apls("apls_time", maps, speeds, settings, seed)


def _apls(
    name: str, maps: Maps, speeds: tuple[Any, ...], settings: AplsSettings, seed: int
) -> dict[str, Estimate]:
    proposal, truth, wanted = (
        apls.Router(apls.without_specks(network, settings.min_piece_m), speed)
        for network, speed in zip((maps.proposal, maps.truth, maps.wanted), speeds, strict=True)
    )
    nodes_only = len(truth.network.degree) >= (settings.nodes_only_from or np.inf)
    forth = apls.one_way(truth if maps.wanted is maps.truth else wanted, proposal, settings, seed, nodes_only)
    back = apls.one_way(proposal, truth, settings, seed + 1, nodes_only)
    both = apls.combine(forth, back, settings)
    return {name: both, f"{name}_truth_to_proposal": forth, f"{name}_proposal_to_truth": back}
