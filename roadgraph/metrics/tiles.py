"""Score a benchmark: many tiles, paired by id."""

import glob
import os
import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from roadgraph.core.errors import InputError, RoadGraphWarning, warn
from roadgraph.core.files import FilePath, existing
from roadgraph.core.graph import RoadGraph
from roadgraph.core.progress import on_progress, track
from roadgraph.io.challenge import PICKLE_SUFFIXES, by_tile, is_submission, read_split, read_submission
from roadgraph.metrics.estimates import resampled_sums
from roadgraph.metrics.report import Report, Result
from roadgraph.metrics.scoring import check_metrics, score
from roadgraph.metrics.sources import load_map

#: Of the kinds of file in a folder, only the first that it has is read.
_KINDS = (
    ("__gt_graph.p", "_graph_gt.pickle"),
    (*PICKLE_SUFFIXES, ".gpkg", ".geojson", ".shp", ".fgb", ".parquet", ".graphml", ".osm", ".pbf"),
    (".tif", ".tiff", ".png", ".jpg", ".jpeg"),
)
_LISTED = 8


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class TileReport(Result):
    """The scores of many tiles.

    Attributes
    ----------
    table
        A row for each tile that was scored, and a column for each figure.
    summary
        For each figure, its ``mean`` over the tiles and the 95% bootstrap interval, ``low`` to ``high``.
    missing
        Tiles with no proposal. They score 0.
    empty
        Tiles whose truth has no road. They are left out, as the benchmarks leave them out.
    extra
        Proposals for which there is no truth.
    notes
        Each tile's warnings, such as an offset.
    settings
        How the figures were measured, as in `Report.to_dict`.
    """

    table: pd.DataFrame
    summary: pd.DataFrame
    missing: tuple[str, ...]
    empty: tuple[str, ...]
    extra: tuple[str, ...]
    notes: Mapping[str, str]
    settings: Mapping[str, Any]

    def to_frame(self) -> pd.DataFrame:
        """Give the `table`."""
        return self.table

    def to_dict(self) -> dict[str, Any]:
        """Give everything as plain values."""
        return {
            "summary": self.summary.to_dict("index"),
            "tiles": {tile: row.dropna().to_dict() for tile, row in self.table.iterrows()},
            **{name: list(getattr(self, name)) for name in ("missing", "empty", "extra")},
            "notes": dict(self.notes),
            "settings": dict(self.settings),
        }

    def __repr__(self) -> str:
        title = f"{len(self.table):,} tiles" + f", benchmark {self.settings['benchmark']}" * bool(
            self.settings["benchmark"]
        )
        lines = [
            title,
            "",
            self.summary.rename_axis(None).to_string(float_format="{:.3f}".format, col_space=8),
            "",
        ]
        for label, tiles in (
            ("No proposal, scored 0", self.missing),
            ("No true road, left out", self.empty),
            ("No truth, left out", self.extra),
            ("With warnings", tuple(self.notes)),
        ):
            if tiles:
                more = f" and {len(tiles) - _LISTED:,} more" * (len(tiles) > _LISTED)
                lines.append(f"{label}: {', '.join(tiles[:_LISTED])}{more}")
        return "\n".join(lines).rstrip()


def score_tiles(
    proposals: FilePath | Mapping[Any, Any],
    truths: FilePath | Mapping[Any, Any],
    *,
    split: FilePath | None = None,
    subset: str = "test",
    images: FilePath | None = None,
    **options: Any,
) -> TileReport:
    """Score every tile of a benchmark, and give the means with their intervals.

    Parameters
    ----------
    proposals, truths
        Each a folder with a file for each tile, a pattern such as ``"out/*_pred.png"``, a SpaceNet
        submission CSV, or a mapping from tile ids to anything that `score` takes. Names are paired
        by `tile_id`.
    split, subset
        A ``data_split.json``, and which of its lists of tiles to score. By default every true tile.
    images
        A folder of the tiles' GeoTIFFs, to put a submission CSV on the ground.
    **options
        As for `score`, such as ``benchmark`` and ``metrics``.

    Examples
    --------
    >>> import shapely
    >>> road = RoadGraph.from_lines([shapely.LineString([(0, 0), (400, 0)])])
    >>> report = score_tiles({"a": road}, {"a": road, "b": road})
    >>> report.table.apls.to_dict(), report.missing
    ({'a': 1.0, 'b': 0.0}, ('b',))
    """
    options["metrics"] = check_metrics(options.get("metrics"))
    found, real = (_tiles(source, images, options.get("resolution_m")) for source in (proposals, truths))
    wanted = sorted(real if split is None else set(read_split(split, subset)), key=_natural)
    if absent := [tile for tile in wanted if tile not in real]:
        raise InputError(f"The split names {len(absent):,} tiles that the truth lacks, such as {absent[0]}.")
    if not any(tile in found for tile in wanted):
        examples = " and ".join(repr(next(iter(ids), "none")) for ids in (found, wanted))
        raise InputError(f"No proposal has the id of a true tile; their first ids are {examples}.")

    rows, notes, empty = {}, {}, []
    for tile in track(wanted, "Tiles"):
        report, said = _score_tile(tile, found.get(tile), real[tile], options)
        if said:
            notes[tile] = said
        if (
            report.truth_km > 0 or report.misaligned
        ):  # A truth that was clipped away by an offset still counts.
            rows[tile] = report.scores
        else:
            empty.append(tile)
    if not rows:
        raise InputError(f"None of the {len(empty):,} true tiles has a road in the area scored.")
    if notes:
        warn(f"{len(notes):,} tiles have warnings, the first of them {': '.join(next(iter(notes.items())))}")
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("tile")
    missing = [tile for tile in table.index if tile not in found]
    table.loc[missing] = table.loc[missing].fillna(0)
    return TileReport(
        table=table,
        summary=_summary(table, options.get("seed", 0)),
        missing=tuple(missing),
        empty=tuple(empty),
        extra=tuple(sorted(set(found) - set(real), key=_natural)),
        notes=notes,
        settings=report.to_dict()["settings"],
    )


def is_tiled(path: FilePath) -> bool:
    """Say whether a path stands for many tiles: a folder, a pattern or a submission CSV."""
    return _is_pattern(path) or existing(path).is_dir() or is_submission(path)


def _is_pattern(path: FilePath) -> bool:
    return not Path(path).expanduser().exists() and glob.escape(str(path)) != str(path)


def _tiles(
    source: FilePath | Mapping[Any, Any], images: FilePath | None, resolution_m: float | None
) -> dict[str, Any]:
    if isinstance(source, Mapping):
        return by_tile(source.items())
    if not isinstance(source, str | os.PathLike):
        raise InputError("Tiles come as a folder, a pattern, a CSV or a mapping; `score` takes single maps.")
    if _is_pattern(source):
        files = sorted(map(Path, glob.glob(str(Path(source).expanduser()))))  # noqa: PTH207  # It may be absolute.
    elif existing(source).is_dir():
        every = sorted(file for file in existing(source).iterdir() if not file.name.startswith("."))
        kinds = ([file for file in every if file.name.lower().endswith(kind)] for kind in _KINDS)
        files = next((kind for kind in kinds if kind), [])
    else:
        scale = {} if resolution_m is None else {"resolution_m": resolution_m}
        return by_tile(read_submission(source, images=images, **scale).items())
    if not files:
        raise InputError(f"{source} has no graphs, vector files or masks.")
    return by_tile((file.stem.removesuffix(".osm"), file) for file in files)


def _natural(tile: str) -> list[Any]:
    """Sort 9 before 10."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", tile))]


def _score_tile(tile: str, proposal: Any, truth: Any, options: dict[str, Any]) -> tuple[Report, str]:
    """Score one tile quietly, and give its warnings as text."""
    with warnings.catch_warnings(record=True) as caught, on_progress(lambda *_: None):
        warnings.simplefilter("always", RoadGraphWarning)
        try:
            if proposal is None:
                truth = load_map(truth, options.get("resolution_m"), options.get("benchmark"))[0]
                proposal = RoadGraph.empty(truth.crs)
                options = options | {"metrics": options["metrics"] and options["metrics"] - {"mask"}}
            report = score(proposal, truth, **options)
        except InputError as error:
            raise InputError(f"Tile {tile}: {error}") from error
    return report, " ".join(str(warning.message) for warning in caught)


def _summary(table: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Average each figure over the tiles that have it, and resample the tiles for its interval."""
    rows = {}
    for name, column in table.items():
        values = column.dropna().to_numpy()
        means = resampled_sums(values[:, None], seed)[0] / len(values)
        rows[name] = (values.mean(), *np.quantile(means, [0.025, 0.975]))
    return pd.DataFrame.from_dict(rows, "index", columns=["mean", "low", "high"]).rename_axis("metric")
