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

import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Job:
    size: float
    unit: str
    ours: Callable[[], object]
    peers: Mapping[str, Callable[[], object]] = field(default_factory=dict)
    #: The arguments of the ``roadgraph`` command that does the same job from files, if there is one.
    command: Sequence[object] | None = None


def run_python(*arguments: object) -> float:
    """Run a new interpreter; give the seconds that it took."""
    start = time.perf_counter()
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def run_command(arguments: Sequence[object]) -> float:
    return run_python("-m", "roadgraph", *arguments)


@contextmanager
def peak_megabytes() -> Iterator[list[float]]:
    """Yield a list that receives the process's peak resident memory during the block. Linux only."""
    peak: list[float] = []
    Path("/proc/self/clear_refs").write_text("5")
    yield peak
    peak.append(int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) / 1024)
