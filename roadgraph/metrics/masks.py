"""How well two road masks agree, pixel by pixel."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class MaskScores:
    """Agreement between two masks."""

    iou: float
    precision: float
    recall: float
    f1: float
    centreline_dice: float
