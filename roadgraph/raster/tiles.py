"""Run a function over tiles or batches: on any executor, with retries, and resuming from finished ones."""

import hashlib
import zipfile
import zlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError, RoadGraphError, TileError
from roadgraph.core.files import FilePath, atomic
from roadgraph.core.progress import track
from roadgraph.core.workers import cores, workers
from roadgraph.raster.evidence import Evidence, Window, digest_arrays

Arrays: TypeAlias = dict[str, Array]
#: A pure function of evidence and a window. Its repr must name it and all of its settings.
TileTask: TypeAlias = Callable[[Evidence, Window], Arrays]

#: How far beyond its window a task may read, in pixels.
MAX_HALO = 512
_TILES_IN_FLIGHT, _PARTS_IN_FLIGHT = 256, 16
_PATIENCE_S = 10.0


@dataclass(frozen=True)
class Tiling:
    """How a large raster, or many tracks, are worked through. None of this changes the result.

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


class Inline(Executor):
    """Does each job at once, in the calling thread."""

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        """Give a future that is already done."""
        future: Future[Any] = Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except Exception as error:
            future.set_exception(error)
        return future


@contextmanager
def running(tiling: Tiling) -> Iterator[Executor]:
    """Yield the user's executor, or threads that stop with the block. One worker needs no thread."""
    if tiling.executor is not None or (count := tiling.workers or cores()) == 1:
        yield tiling.executor or Inline()
        return
    threads = ThreadPoolExecutor(count)
    try:
        yield threads
    finally:
        threads.shutdown(cancel_futures=True)


class _Job(NamedTuple):
    #: What to call it in a message.
    title: str
    #: Where its result is kept, if anywhere. The path must stand for all that the result depends on.
    file: Path | None
    call: Callable[[], Arrays]


def map_tiles(
    task: TileTask, evidence: Evidence, tiling: Tiling, stage: str
) -> Iterator[tuple[Window, Arrays]]:
    """Yield each window of the evidence with the task's result for it, in order."""
    windows, folder = evidence.windows(tiling.size), None
    if tiling.resume is not None:
        folder = _folder(tiling.resume, task, evidence.identity(), evidence.shape, evidence.pixel_size)
    threads = tiling.workers or cores()
    # A task that spreads its own work gets the cores that no other tile is using.
    share = 1 if tiling.executor else -(-threads // max(len(windows), 1))
    jobs = (
        _Job(
            f"The tile at rows {window.top}-{window.bottom}, columns {window.left}-{window.right}",
            folder and folder / ("_".join(map(str, window)) + ".npz"),
            for_worker(tiling, share, task, evidence.near(window.grown(MAX_HALO, evidence.shape)), window),
        )
        for window in windows
    )
    ahead = _TILES_IN_FLIGHT if tiling.executor else 2 * threads
    with running(tiling) as executor, closing(_run(jobs, executor, ahead, tiling.retries)) as results:
        yield from zip(track(windows, stage), results, strict=True)


def map_parts(
    task: Callable[..., Arrays], parts: Iterable[tuple[Any, ...]], count: int, tiling: Tiling, stage: str
) -> Iterator[Arrays]:
    """Yield ``task(*part)`` for each of `count` large parts, in order.

    The task is a pure function at the top of a module, and the parts are arrays, or tuples,
    dictionaries and dataclasses of them: a result is kept under a digest of its part. With no
    executor the parts take turns, and the task should spread its own work over the cores.
    """
    folder = None if tiling.resume is None else _folder(tiling.resume, task.__module__, task.__qualname__)
    jobs = (
        _Job(
            f"{stage}: part {number} of {count}",
            folder and folder / f"{_digest(part)[:32]}.npz",
            for_worker(tiling, 1 if tiling.executor else tiling.workers, task, *part),
        )
        for number, part in enumerate(parts, 1)
    )
    ahead = _PARTS_IN_FLIGHT if tiling.executor else 1
    with closing(_run(jobs, tiling.executor or Inline(), ahead, tiling.retries)) as results:
        yield from track(results, stage, count)


def for_worker(
    tiling: Tiling, threads: int | None, task: Callable[..., Any], *arguments: Any
) -> Callable[[], Any]:
    """Pack a call that uses so many threads, and that a worker with other code refuses."""
    return partial(_work, None if tiling.executor is None else _code_digest(), threads, task, *arguments)


def _work(code: str | None, threads: int | None, task: Callable[..., Any], *arguments: Any) -> Any:
    if code is not None and code != _code_digest():
        raise InputError("A worker has another version of roadgraph; install the same one on every machine.")
    with workers(threads):
        return task(*arguments)


def _run(jobs: Iterator[_Job], executor: Executor, ahead: int, retries: int) -> Generator[Arrays]:
    """Yield the jobs' results in order, with at most `ahead` begun and not yet taken."""
    pending: deque[tuple[_Job, Arrays | Future[Arrays]]] = deque()
    try:
        while True:
            for job in islice(jobs, ahead - len(pending)):
                pending.append((job, _load(job.file) or executor.submit(job.call)))
            if not pending:
                return
            job, result = pending.popleft()
            if not isinstance(result, dict):
                result = _result(result, job, executor, retries)
                if job.file is not None:
                    with atomic(job.file) as draft:
                        np.savez_compressed(draft, allow_pickle=False, **result)
            yield result
    finally:
        for _, result in pending:
            if not isinstance(result, dict):
                result.cancel()


def outcome(future: Future[Any], executor: Executor) -> Any:
    """Wait for a result, but not on an executor that has gone: Dask then leaves its futures pending."""
    while not wait([future], _PATIENCE_S).done and not future.cancelled():
        executor.submit(int).cancel()
    return future.result()


def _result(future: Future[Arrays], job: _Job, executor: Executor, retries: int) -> Arrays:
    for attempt in range(retries + 1):
        try:
            return dict(outcome(executor.submit(job.call) if attempt else future, executor))
        except Exception as error:
            failure = error
            if isinstance(error, RoadGraphError) and error.__cause__ is None:
                raise  # A verdict on the input, which another try cannot change.
    raise TileError(
        f"{job.title} failed {retries + 1} times: {failure!s:.300} ({type(failure).__name__})"
    ) from failure


def _load(file: Path | None) -> Arrays | None:
    if file is None:
        return None
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as saved:
            return dict(saved)
    except (OSError, EOFError, ValueError, zipfile.BadZipFile, zlib.error):  # Absent or damaged: redo it.
        return None


def _folder(root: FilePath, *inputs: object) -> Path:
    """Make a folder for finished work, named after the code and the inputs that it depends on."""
    key = hashlib.sha256(repr((_code_digest(), inputs)).encode()).hexdigest()
    folder = Path(root).expanduser() / key[:24]
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _digest(value: Any) -> str:
    if is_dataclass(value):
        value = tuple(getattr(value, field.name) for field in fields(value))
    elif isinstance(value, dict):
        value = tuple(value.items())
    if isinstance(value, tuple):
        value = " ".join(map(_digest, value))
    return digest_arrays(np.asarray(value))


@cache
def _code_digest() -> str:
    """Digest the package's source, so that tiles made by other code are never reused."""
    texts = sorted(file.read_text("utf-8") for file in Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256("".join(texts).encode()).hexdigest()
