"""Say in words what each edit rests on."""

import math

import pandas as pd

from roadgraph.reconnect.features import DETOUR_LIMIT_M
from roadgraph.reconnect.links import KINDS

_LINKS = {
    "end_to_end": "two ends {:.0f} m apart",
    "end_to_side": "ends {:.0f} m short of a road",
    "junction": "{:.0f} m missing from a junction or corner",
    "path": "follows weak evidence for {:.0f} m",
}


def link_reasons(table: pd.DataFrame) -> list[str]:
    """Word the features of links that a reviewer would check first."""
    reasons = []
    for link in table.astype(float).itertuples():
        facts = [
            _LINKS[KINDS[int(link.kind)]].format(link.length),
            f"{math.degrees(link.aim):.0f} degrees off its heading",
        ]
        if link.mean > 0:
            facts.append(f"road probability {link.mean:.2f}")
        if link.joins_pieces:
            facts.append("joins two separate pieces")
        else:
            facts.append(
                f"the way round is {'over ' * (link.detour_m >= DETOUR_LIMIT_M)}{link.detour_m:.0f} m"
            )
        reasons.append("; ".join(facts))
    return reasons


def fragment_reasons(table: pd.DataFrame) -> list[str]:
    """Word the features of dead-end roads that a reviewer would check first."""
    reasons = []
    for road in table[["tips", "width", "mean"]].itertuples():
        noun = "loose piece" if road.tips == 2 else "spur"
        facts = [f"{noun} that no likely link continues"]
        if road.width < 0.8:
            facts.append(f"{road.width:.0%} of the usual width")
        if road.mean < 0.9:
            facts.append(f"road probability {road.mean:.2f}")
        reasons.append("; ".join(facts))
    return reasons
