"""Why a road has its grade, in plain words."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath
from roadgraph.core.grades import GRADES
from roadgraph.core.graph import RoadGraph
from roadgraph.descriptors.table import MEASURED, describe_with
from roadgraph.grading.blend import Priors, blended
from roadgraph.grading.grader import Grader, as_grader
from roadgraph.grading.prompts import Prompts
from roadgraph.grading.softmax import log_scores
from roadgraph.io.formats import as_graph

#: Each topic's descriptors, as a pattern (the first match takes a column), and the facts quoted for it.
_TOPICS = {
    "through traffic": (
        "betweenness|reach|dominance",
        "more than on {busier:.0%} of the network, by length",
    ),
    "surroundings": ("^area_|^district_|^density|^in_view", "{density_600m:.0f} km of road per km² nearby"),
    "carriageways": ("parallel|narrow_blocks", "a parallel road along {parallel_300m:.0%} of it"),
    "ramps and flyovers": ("ramps|flyovers", "{ramps_2km:.1f} ramps and {flyovers_2km:.1f} flyovers per km"),
    "shape": (
        "turning|bends|kinks|straightness|curvature|span",
        "it turns {turning_300m:.0f} degrees per km",
    ),
    "blocks and dead ends": ("^block|dead_end", "{hanging}"),
    "continuity": ("stroke|leads_to|gentle|^route_m(in|ax)_m", "the road runs on for {stroke_km:.1f} km"),
    "junctions": ("", "{junctions_2km:.1f} junctions and {side_roads_2km:.1f} side roads per km"),
}
_MEASUREMENTS = {"width_m": "width: {:.1f} m", "speed_kph": "speed: {:.0f} km/h", "trips": "trips: {:.0f}"}
_LEAST_EFFECT, _MOST_REASONS = 0.15, 3


def explain(
    graph: RoadGraph | FilePath,
    edge: int,
    *,
    grader: Grader | FilePath | None = None,
    priors: Priors | None = None,
    trust: Mapping[str, float] | None = None,
) -> str:
    """Say which grade `grade` gives an edge with the same options, and what speaks for and against it.

    The reasons are the model's own. Each topic is ranked by how far the odds against the runner-up move
    when its descriptors are swapped with those of typical roads; priors and measurements, by what they add.

    Examples
    --------
    >>> import roadgraph as rg
    >>> town = rg.sample()
    >>> print(explain(town, town.edges.query("highway == 'motorway'").length_m.idxmax()))
    Edge ... is high grade (...%); next is medium (...%).
    It is part of a long, ... road ...
    For high: ...
    """
    graph = as_graph(graph)
    if edge not in graph.edges.index:
        raise InputError(f"The graph has no edge {edge}.")
    model = as_grader(grader)
    context, parts = model.contributions(graph, priors, trust)
    segment = context.network.of_edge[graph.edges.index.get_loc(edge)]
    chances = blended(parts)[segment]
    best, second = np.argsort(-chances, kind="stable")[:2]
    row = describe_with(graph, context).loc[[edge]]
    facts = row.iloc[0]

    def margin(scores: Array) -> float:
        return float((scores[..., best] - scores[..., second]).mean())

    quoted = facts.to_dict() | {
        "busier": min(1 - facts["betweenness_rank_15km"], 0.99),
        "stroke_km": facts["stroke_m"] / 1000,
        "hanging": "it is a dead end" if facts["dead_end_m"] > 0 else "it is no dead end",
    }
    effects = {
        f"{topic}: {_TOPICS[topic][1].format(**quoted)}": margin(shift)
        for topic, shift in _topic_shifts(model, row[list(model.typical)]).items()
    }
    for name, scores in parts.items():
        if name in MEASURED and not np.isnan(facts[name]):
            effects[_MEASUREMENTS[name].format(facts[name])] = margin(scores[segment])
        elif name != "geometry":
            effects[f"the {name} {'nearby' if name in MEASURED else 'prior'}"] = margin(scores[segment])

    words = Prompts().words(row).iloc[0]
    adjectives = ", ".join(filter(None, words[["length", "width", "shape", "layout"]]))
    lines = [
        f"Edge {edge} is {GRADES[best]} grade ({chances[best]:.0%}); "
        f"next is {GRADES[second]} ({chances[second]:.0%}).",
        f"It is part of a {adjectives} road with {words['junctions']} in {words['setting']}.",
    ]
    ranked = pd.Series(effects)
    for grade, towards in ((GRADES[best], ranked), (GRADES[second], -ranked)):
        if reasons := towards[towards > _LEAST_EFFECT].nlargest(_MOST_REASONS).index.tolist():
            lines += [f"For {grade}:", *(f"  - {reason}" for reason in reasons)]
    if model.head.predict_alone(row).argmax() != best == parts["geometry"][segment].argmax():
        lines.append("By itself it would be graded otherwise: the roads along and round it decide.")
    for table in (priors or {}).values():
        if "sentence" in table and edge in table.index:
            lines.append(f"The language model says: {table.at[edge, 'sentence']!r}")
    return "\n".join(lines)


def _topic_shifts(model: Grader, row: pd.DataFrame) -> dict[str, Array]:
    """Give the change of scores due to each topic, both on this road and on typical ones."""
    typical = model.typical
    own = row.iloc[[0] * len(typical)].set_axis(typical.index)
    topics = np.array(
        [next(t for t, (pattern, _) in _TOPICS.items() if re.search(pattern, name)) for name in typical]
    )

    def scores(chosen: Array) -> Array:
        mixed = pd.DataFrame(np.where(chosen, own, typical), columns=typical.columns)
        return log_scores(model.head.predict_alone(mixed))

    everything, nothing = scores(topics != ""), scores(topics == "")
    weight = model.blend.mixes[()][0] / 2
    return {t: weight * (everything - scores(topics != t) + scores(topics == t) - nothing) for t in _TOPICS}
