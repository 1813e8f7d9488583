"""The form of a speed case.

Each other module of this package lists its cases in ``CASES``::

    def apls(large: bool, folder: Path) -> Job:
        truth, proposal = ...  # Not timed. The large input is about ten times the small one.
        return Job(
            size=len(truth.edges),
            unit="edges",
            ours=lambda: rg.score(proposal, truth, metrics=["apls"]),
            peers={"SciPy": lambda: scipy_apls(proposal, truth)},
            command=["score", folder / "proposal.gpkg", folder / "truth.gpkg"],
        )

    CASES = {"APLS": apls}

Every callable is first run on the small input, so that no import or compilation is timed. Import a
peer inside its callable: one that is not installed is then left out, and reported as such.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Job:
    size: float
    unit: str
    ours: Callable[[], object]
    peers: Mapping[str, Callable[[], object]] = field(default_factory=dict)
    #: The arguments of the ``roadgraph`` command that does the same job from files, if there is one.
    command: Sequence[object] | None = None
