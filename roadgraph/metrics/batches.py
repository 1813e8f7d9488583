"""Measure in batches, on every core."""

from collections.abc import Callable, Sequence

from roadgraph.core.progress import track
from roadgraph.core.workers import Item, Result, cores, spread

_BATCHES_A_STEP = 16


def in_steps(function: Callable[[Item], Result], items: Sequence[Item], stage: str) -> list[Result]:
    """Call a function on each item, side by side, and report the progress of this stage."""
    size = _BATCHES_A_STEP * cores()
    steps = [items[start : start + size] for start in range(0, len(items), size)]
    return [result for step in track(steps, stage) for result in spread(function, step)]
