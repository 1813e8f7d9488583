"""Geometry-aware prompts (section 4.2.1): descriptors become words, and words fill templates."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from string import Formatter
from typing import NamedTuple

import numpy as np
import pandas as pd

from roadgraph.core.errors import InputError
from roadgraph.core.grades import GRADES


class Scale(NamedTuple):
    """Words for a descriptor: ``words[i]`` below ``limits[i]``, the last above them all."""

    descriptor: str
    limits: tuple[float, ...]
    words: tuple[str, ...]
    unknown: str = ""


SCALES = {
    "length": Scale("stroke_m", (400, 1500), ("short", "medium-length", "long")),
    "width": Scale("width_m", (7, 14), ("narrow", "medium-width", "wide")),
    "shape": Scale("turning_300m", (80, 250), ("straight", "gently curving", "winding")),
    "layout": Scale("parallel_300m", (0.6,), ("undivided", "divided")),
    "junctions": Scale("junctions_300m", (3, 9), ("few junctions", "some junctions", "many junctions")),
    "setting": Scale("density", (6, 14), ("a rural area", "a suburban area", "an urban area")),
}
TEMPLATES = (
    "an aerial photo of a {length} {width} {shape} {road} in {setting}",
    "a satellite image of a {road}, {layout}, with {junctions}",
)
ROADS = {"high": "multi-lane highway", "medium": "main road", "low": "small residential street"}
QUESTION = (
    "This aerial photo is centred on a road that runs from top to bottom. "
    "It is a {length} {width} {shape} {layout} road with {junctions} in {setting}. {scores} "
    "Is it a highway (high grade), a main road (medium grade) or a local street (low grade)? "
    "Answer in one sentence that ends with its grade."
)


@dataclass(frozen=True)
class Prompts:
    """What vision and language models are told about each road. Replace any part.

    Parameters
    ----------
    templates
        Captions that a zero-shot model matches with the image. Each names ``{road}`` and any scales.
    roads
        What ``{road}`` stands for in each grade.
    question
        What a language model is asked. It may name any scales, and ``{scores}`` for the vision prior.
    scales
        How descriptors become words.

    Examples
    --------
    >>> from shapely import LineString
    >>> from roadgraph import RoadGraph, describe
    >>> road = RoadGraph.from_lines([LineString([(0, 0), (2000, 0)])]).assign(width_m=18.0)
    >>> Prompts(templates=("a {length} and {width} {road} in {setting}",)).captions(describe(road)).iloc[0, 1]
    'a long and wide main road in a rural area'
    """

    templates: tuple[str, ...] = TEMPLATES
    roads: Mapping[str, str] = field(default_factory=ROADS.copy)
    question: str = QUESTION
    scales: Mapping[str, Scale] = field(default_factory=SCALES.copy)

    def __post_init__(self) -> None:
        if isinstance(self.templates, str) or not self.templates:
            raise InputError("templates must be a list of one or more strings.")
        if set(self.roads) != set(GRADES):
            raise InputError("roads must have exactly the keys high, medium and low.")
        for name, scale in self.scales.items():
            if len(scale.words) != len(scale.limits) + 1 or sorted(scale.limits) != list(scale.limits):
                raise InputError(f"The scale {name} needs rising limits, and one more word than limits.")
        for template in self.templates:
            if "road" not in self._fields(template, "road"):
                raise InputError(f"The template {template!r} lacks {{road}}, so it cannot tell grades apart.")
        self._fields(self.question, "scores")

    def _fields(self, template: str, own: str) -> set[str]:
        try:
            fields = {name for _, name, _, _ in Formatter().parse(template) if name is not None}
        except ValueError as error:
            raise InputError(f"Cannot read the template {template!r}: {error}.") from error
        if unknown := fields - {own, *self.scales}:
            known = ", ".join([own, *self.scales])
            raise InputError(f"The template {template!r} names {{{min(unknown)}}}; it may name {known}.")
        return fields

    def words(self, descriptors: pd.DataFrame) -> pd.DataFrame:
        """Give each row of a `describe` table its word on every scale."""
        columns = {}
        for name, scale in self.scales.items():
            if scale.descriptor not in descriptors:
                raise InputError(f"The scale {name} reads {scale.descriptor}, which is not a descriptor.")
            values = descriptors[scale.descriptor].to_numpy(float)
            words = np.take(scale.words, np.searchsorted(scale.limits, values, side="right"), mode="clip")
            columns[name] = np.where(np.isnan(values), scale.unknown, words)
        return pd.DataFrame(columns, descriptors.index)

    def captions(self, descriptors: pd.DataFrame) -> pd.DataFrame:
        """Fill every template for every grade; the columns are (template number, grade)."""
        rows = self._rows(descriptors)
        columns = {
            (number, grade): [_fill(template, road=self.roads[grade], **row) for row in rows]
            for number, template in enumerate(self.templates)
            for grade in GRADES
        }
        return pd.DataFrame(columns, descriptors.index)

    def questions(self, descriptors: pd.DataFrame, scores: pd.DataFrame | None = None) -> pd.Series:
        """Fill the question, quoting each edge's ``p_high``, ``p_medium`` and ``p_low`` from `scores`."""
        quoted = pd.Series("", descriptors.index)
        if scores is not None:
            known = scores.reindex(descriptors.index)[[f"p_{grade}" for grade in GRADES]].dropna()
            sentence = "An image classifier says {:.0%} high, {:.0%} medium and {:.0%} low."
            quoted[known.index] = [sentence.format(*row) for row in known.to_numpy()]
        rows = zip(self._rows(descriptors), quoted, strict=True)
        return pd.Series([_fill(self.question, scores=text, **row) for row, text in rows], descriptors.index)

    def _rows(self, descriptors: pd.DataFrame) -> list[dict[str, str]]:
        return list(self.words(descriptors).to_dict("index").values())


def _fill(template: str, **words: str) -> str:
    return " ".join(template.format(**words).split())
