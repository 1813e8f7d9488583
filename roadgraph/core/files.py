"""Paths, and writes that never leave half a file."""

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from roadgraph.core.errors import InputError

FilePath: TypeAlias = str | os.PathLike[str]
_GEOTIFF = (".tif", ".tiff")


def existing(path: FilePath) -> Path:
    """Return a local path that exists. A URL never does, so no reader goes online by itself."""
    local = Path(path).expanduser()
    if not local.exists():
        raise InputError(f"{path} does not exist.")
    return local


def check_output(output: FilePath, *inputs: object) -> None:
    """Refuse, before any work, an output that has no folder or is one of the inputs."""
    target = Path(output).expanduser()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {output}: the folder {target.parent} does not exist.")
    for source in inputs:
        if isinstance(source, str | os.PathLike) and _is_part_of(target, Path(source).expanduser()):
            raise InputError(f"{output} is also an input, or would be read as one; choose another path.")


def _is_part_of(target: Path, source: Path) -> bool:
    """Say whether a path is the source, a file that a VRT names, or of the usual kind in a source folder."""
    if source.is_dir():
        if not target.resolve().is_relative_to(source.resolve()):
            return False
        kinds = Counter(file.suffix.lower() for file in source.rglob("*") if file.is_file())
        return kinds[target.suffix.lower()] == max(kinds.values(), default=-1)
    if not (target.exists() and source.exists()):
        return False
    named = source.suffix.lower() == ".vrt" and os.fsencode(target.name) + b"<" in source.read_bytes()
    return named or target.samefile(source)


def check_geotiff(output: FilePath, *inputs: object) -> None:
    """Do as `check_output`, and refuse a name that would pass a GeoTIFF off as another kind of file."""
    if Path(output).suffix.lower() not in _GEOTIFF:
        raise InputError(f"A raster is written as a GeoTIFF, so {output} must end in .tif.")
    check_output(output, *inputs)


@contextmanager
def atomic(path: FilePath) -> Iterator[Path]:
    """Yield a draft path of the same name, which replaces `path` only if the block succeeds."""
    check_output(path)
    target = Path(path).expanduser().resolve()
    with tempfile.TemporaryDirectory(prefix=".roadgraph-", dir=target.parent) as folder:
        draft = Path(folder, target.name)
        yield draft
        if draft.is_file():
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)  # A private file stays private.
        draft.replace(target)
    if target.suffix.lower() in _GEOTIFF:  # GDAL would take an older raster's side files for this one's.
        for suffix in (".aux.xml", ".ovr", ".msk"):
            target.with_name(target.name + suffix).unlink(missing_ok=True)
