"""The result of scoring one map."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import geopandas as gpd
import pandas as pd

from roadgraph.core.files import FilePath, atomic
from roadgraph.io.exports import write_csv
from roadgraph.metrics.breaks import error_map, find_breaks
from roadgraph.metrics.grades import GradeScores
from roadgraph.metrics.masks import MaskScores
from roadgraph.metrics.overlay import Overlay
from roadgraph.metrics.settings import Settings


class Result(ABC):
    """Scores that can be handed to other programs."""

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """Tabulate the figures."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Give the figures and the settings as plain values."""

    def to_json(self) -> str:
        """Give `to_dict` as JSON text."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def save(self, path: FilePath) -> None:
        """Write `to_frame` to a ``.csv`` file, or `to_json` to any other."""
        if Path(path).suffix.lower() == ".csv":
            write_csv(self.to_frame().reset_index(), Path(path))
            return
        with atomic(path) as draft:
            draft.write_text(self.to_json() + "\n", encoding="utf-8")


@dataclass(frozen=True, kw_only=True, repr=False)
class Report(Result):
    """The scores of a proposal against the truth. A metric that was not asked for is None.

    Attributes
    ----------
    precision, recall, f1
        By length, within ``settings.buffer_m`` of the other map.
    proposal_km, truth_km
        The length that was scored on each side.
    correct_km, found_km
        The length of the proposal near the truth, and of the truth near the proposal.
    geo_precision, geo_recall, geo_f1
        From one-to-one matches of samples, so that a road drawn twice is punished.
    topo_precision, topo_recall, topo_f1
        The same among what can be reached from each of many seeds.
    junction_precision, junction_recall, junction_f1
        From one-to-one matches of nodes where three or more roads meet.
    apls, apls_truth_to_proposal, apls_proposal_to_truth
        The similarity of shortest paths by length: in all, and in each direction.
    apls_time, apls_time_truth_to_proposal, apls_time_proposal_to_truth
        The same by travel time.
    grades, mask
        The agreement of grades, and of pixels.
    intervals
        The 95% interval of each figure that rests on a sample.
    offset_m
        How far east and north of the truth the proposal lies, where that could be measured.
    misaligned
        Whether the maps are so far offset, or mirrored, that the scores say nothing else.
    notes
        Whatever should be known before the figures are trusted.
    settings, benchmark, seed, clipped
        How the figures were measured.
    """

    proposal_km: float
    truth_km: float
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    correct_km: float | None = None
    found_km: float | None = None
    geo_precision: float | None = None
    geo_recall: float | None = None
    geo_f1: float | None = None
    topo_precision: float | None = None
    topo_recall: float | None = None
    topo_f1: float | None = None
    junction_precision: float | None = None
    junction_recall: float | None = None
    junction_f1: float | None = None
    apls: float | None = None
    apls_truth_to_proposal: float | None = None
    apls_proposal_to_truth: float | None = None
    apls_time: float | None = None
    apls_time_truth_to_proposal: float | None = None
    apls_time_proposal_to_truth: float | None = None
    grades: GradeScores | None = None
    mask: MaskScores | None = None
    intervals: Mapping[str, tuple[float, float]]
    offset_m: tuple[float, float] | None
    misaligned: bool
    notes: tuple[str, ...]
    settings: Settings
    benchmark: str | None
    seed: int
    clipped: bool
    _maps: Overlay = field(compare=False)

    @cached_property
    def errors(self) -> gpd.GeoDataFrame:
        """Stretches by ``status``: the proposal's ``matched`` and ``false``, and the truth's ``missed``."""
        return error_map(self._maps, self.settings.buffer_m)

    @cached_property
    def breaks(self) -> gpd.GeoDataFrame:
        """True roads along which the proposal cannot be followed, the costliest first.

        ``apls_loss`` is each one's share of what `apls_truth_to_proposal` lacks. Its ``kind`` is
        ``gap`` where the proposal lies at both ends but does not join them, and ``unmatched``
        where it has no road near.
        """
        return find_breaks(self._maps, self.settings.apls, self.seed)

    @property
    def scores(self) -> dict[str, float]:
        """Every figure that was measured, by name."""
        figures = _figures(self)
        for prefix, part in (("grade", self.grades), ("mask", self.mask)):
            if part is not None:
                figures |= {f"{prefix}_{name}": value for name, value in _figures(part).items()}
        return figures

    def to_frame(self) -> pd.DataFrame:
        """Tabulate each figure's ``value`` and its interval, ``low`` to ``high``: the value, if exact."""
        rows = {
            name: (value, *self.intervals.get(name, (value, value))) for name, value in self.scores.items()
        }
        return pd.DataFrame.from_dict(rows, "index", columns=["value", "low", "high"]).rename_axis("metric")

    def to_dict(self) -> dict[str, Any]:
        """Give the figures and the settings as plain values."""
        facts: dict[str, Any] = dict(self.scores)
        if self.grades is not None:
            facts["grade_confusion_km"] = self.grades.confusion.to_dict("index")
        how = {
            "benchmark": self.benchmark,
            "seed": self.seed,
            "clipped": self.clipped,
            **asdict(self.settings),
        }
        return facts | {
            "intervals": dict(self.intervals),
            "offset_m": self.offset_m,
            "misaligned": self.misaligned,
            "notes": list(self.notes),
            "settings": how,
        }

    def __repr__(self) -> str:
        title = f"Proposal {self.proposal_km:,.2f} km, truth {self.truth_km:,.2f} km"
        title += ", clipped to one area" * self.clipped
        title += f", benchmark {self.benchmark}" * bool(self.benchmark)
        if self.correct_km is not None:
            title += f"; {self.correct_km:,.2f} km correct"
        matches = {
            f"Buffer, {self.settings.buffer_m:g} m": "",
            "GEO": "geo_",
            "TOPO": "topo_",
            "Junctions": "junction_",
            "Pixels": "mask_",
        }
        blocks = [
            [title],
            self._rows({"precision": "precision", "recall": "recall", "F1": "f1"}, matches),
            self._rows(
                {"true paths": "_truth_to_proposal", "proposed": "_proposal_to_truth", "both": ""},
                {"APLS, length": "apls", "APLS, time": "apls_time"},
            ),
            self._rows({"IoU": "iou", "clDice": "centreline_dice"}, {"Pixels": "mask_"}),
            self._rows(_GRADE_COLUMNS, {"Grades": "grade_"}),
            [f"Note: {note}" for note in self.notes],
        ]
        return "\n\n".join("\n".join(block) for block in blocks if block)

    def _rows(self, columns: Mapping[str, str], rows: Mapping[str, str]) -> list[str]:
        """Lay out the figures whose names are a row's prefix and a column's suffix."""
        scores, lines = self.scores, []
        for label, prefix in rows.items():
            names = [prefix + suffix for suffix in columns.values()]
            if names[-1] in scores:
                lines.append(f"{label:<14}" + "".join(f"{scores[name]:>10.3f}" for name in names))
                if names[-1] in self.intervals:
                    lines[-1] += "   (95%: {:.3f} to {:.3f})".format(*self.intervals[names[-1]])
        return [" " * 14 + "".join(f"{name:>10}" for name in columns), *lines] if lines else []


_GRADE_COLUMNS = {
    "OA": "overall_accuracy",
    "kappa": "kappa",
    "mIoU": "mean_iou",
    "wF1": "weighted_f1",
    "mDice": "mean_dice",
    "SegAcc": "segment_accuracy",
    "macro-F1": "macro_f1",
}


def _figures(result: Any) -> dict[str, float]:
    values = ((part.name, getattr(result, part.name)) for part in fields(result))
    return {name: value for name, value in values if isinstance(value, float)}
