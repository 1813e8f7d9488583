"""Run a function over tiles: on any executor, with retries, and resuming from finished tiles."""

import hashlib
import zipfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeAlias

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError, RoadGraphError, TileError
from roadgraph.core.files import FilePath, atomic
from roadgraph.core.progress import track
from roadgraph.core.workers import cores
from roadgraph.raster.evidence import Evidence, Window

Arrays: TypeAlias = dict[str, Array]
#: A pure function of evidence and a window. Its repr must name it and all of its settings.
TileTask: TypeAlias = Callable[[Evidence, Window], Arrays]

#: How far beyond its window a task may read, in pixels.
MAX_HALO = 512
_IN_FLIGHT = 256


@dataclass(frozen=True)
class Tiling:
    """How a large raster is worked through. None of this changes the result.

    Parameters
    ----------
    size
        The side of a tile in pixels.
    executor
        Any `concurrent.futures.Executor`, such as a Dask client's ``get_executor(pure=False)``. Its
        workers must see input files under the same paths. By default, threads on this machine.
    workers
        The number of those threads; by default one per core.
    resume
        A folder that keeps finished tiles, so that a run that was stopped goes on from them.
    retries
        How many more times a failed tile is tried.
    """

    size: int = 2048
    executor: Executor | None = None
    workers: int | None = None
    resume: FilePath | None = None
    retries: int = 2

    def __post_init__(self) -> None:
        if self.size < 16 or self.retries < 0 or (self.workers is not None and self.workers < 1):
            raise InputError(
                "Tiling needs a size of 16 pixels or more, at least 1 worker and 0 or more retries."
            )


@contextmanager
def running(tiling: Tiling) -> Iterator[Executor]:
    """Yield the user's executor, or threads that stop with the block."""
    if tiling.executor is not None:
        yield tiling.executor
        return
    threads = ThreadPoolExecutor(tiling.workers or cores())
    try:
        yield threads
    finally:
        threads.shutdown(cancel_futures=True)


def map_tiles(
    task: TileTask, evidence: Evidence, tiling: Tiling, stage: str
) -> Iterator[tuple[Window, Arrays]]:
    """Yield each window of the evidence with the task's result for it, in order."""
    windows = evidence.windows(tiling.size)
    store = _Store(tiling.resume, task, evidence)
    ahead = _IN_FLIGHT if tiling.executor else 2 * (tiling.workers or cores())
    with running(tiling) as executor, ExitStack() as stack:
        pending: deque[Future[Arrays]] = deque()
        stack.callback(lambda: [future.cancel() for future in pending])

        def submit(window: Window) -> Future[Arrays]:
            return executor.submit(task, evidence.near(window.grown(MAX_HALO, evidence.shape)), window)

        for number, window in enumerate(track(windows, stage)):
            for later in windows[number + len(pending) : number + ahead]:
                pending.append(store.load(later) or submit(later))
            result = _result(pending.popleft(), submit, window, tiling.retries)
            store.save(window, result)
            yield window, result


def _result(
    future: Future[Arrays], submit: Callable[[Window], Future[Arrays]], window: Window, retries: int
) -> Arrays:
    for attempt in range(retries + 1):
        try:
            return (submit(window) if attempt else future).result()
        except Exception as error:
            failure = error
            if isinstance(error, RoadGraphError) and error.__cause__ is None:
                raise  # A verdict on the input, which another try cannot change.
    raise TileError(
        f"The tile at rows {window.top}-{window.bottom}, columns {window.left}-{window.right} "
        f"failed {retries + 1} times: {failure!s:.300} ({type(failure).__name__})"
    ) from failure


class _Store:
    """Finished tiles, in a folder named after everything that they depend on."""

    def __init__(self, root: FilePath | None, task: TileTask, evidence: Evidence) -> None:
        self._folder, self._loaded = None, set[Window]()
        if root is not None:
            inputs: Sequence[object] = (evidence.identity(), evidence.shape, evidence.pixel_size)
            key = hashlib.sha256(repr((_code_digest(), task, inputs)).encode()).hexdigest()
            self._folder = Path(root).expanduser() / key[:24]
            self._folder.mkdir(parents=True, exist_ok=True)

    def load(self, window: Window) -> Future[Arrays] | None:
        if self._folder is None:
            return None
        done: Future[Arrays] = Future()
        try:
            with (
                (self._folder / _name(window)).open("rb") as file,
                np.load(file, allow_pickle=False) as saved,
            ):
                done.set_result(dict(saved))
        except (OSError, EOFError, ValueError, zipfile.BadZipFile):  # Absent or damaged: make it again.
            return None
        self._loaded.add(window)
        return done

    def save(self, window: Window, result: Arrays) -> None:
        if self._folder is not None and window not in self._loaded:
            with atomic(self._folder / _name(window)) as draft:
                np.savez_compressed(draft, allow_pickle=False, **result)


def _name(window: Window) -> str:
    return "_".join(map(str, window)) + ".npz"


@cache
def _code_digest() -> str:
    """Digest the package's source, so that tiles made by other code are never reused."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
