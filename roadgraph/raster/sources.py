"""Raster files on disk: one file, a VRT, or a folder of adjoining GeoTIFFs taken as one."""

import copy
import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any, Self

import rasterio
from affine import Affine
from pyproj import CRS

from roadgraph.core.crs import as_crs
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath, existing
from roadgraph.raster.evidence import Window, image_frame
from roadgraph.raster.mosaic import Mosaic, describe_file

RASTER_SUFFIXES = (".tif", ".tiff", ".vrt", ".png", ".jpg", ".jpeg", ".jp2", ".bmp", ".img")
#: A tag on the files that we write in a plain frame: their transform is in metres although they have no CRS.
PLAIN_FRAME_TAG = "ROADGRAPH_PLAIN_FRAME"

_OPENING = threading.Lock()  # Warning filters are shared by all threads.


def open_dataset(name: Any, mode: str = "r", **options: Any) -> Any:
    """Call `rasterio.open` without its warning for a missing georeference, which we deal with."""
    with _OPENING, warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(name, mode, **options)


@contextmanager
def _reading(path: Path, name: str) -> Iterator[Any]:
    """Open a dataset; a failure to read, then or later, names the path."""
    try:
        # GDAL's shortcut for whole PNGs reads a truncated one without complaint. Listing the folder at
        # each opening is slow among thousands of tiles; without that, GDAL asks for each side file by name.
        with (
            rasterio.Env(GDAL_PNG_WHOLE_IMAGE_OPTIM="NO", GDAL_DISABLE_READDIR_ON_OPEN=name != str(path)),
            open_dataset(name) as dataset,
        ):
            yield dataset
    except rasterio.errors.RasterioError as error:
        raise InputError(f"Cannot read {path} as a raster: {error.__cause__ or error}") from error


def raster_files(folder: Path) -> list[Path]:
    """List the rasters directly in a folder, by name."""
    files = [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in RASTER_SUFFIXES and not path.name.startswith(".")
    ]
    if not files:
        raise InputError(f"{folder} holds no raster ({', '.join(RASTER_SUFFIXES)}).")
    return files


class RasterSource:
    """A raster that any thread or worker can open for itself."""

    def __init__(self, path: FilePath) -> None:
        self.path = existing(path).resolve()
        self._mosaic: Mosaic | None = None
        self._files: list[Path] = []
        if self.path.is_dir():
            parts = [file for file in raster_files(self.path) if file.suffix.lower() != ".vrt"]
            self._mosaic = Mosaic(parts, [self._note(part) for part in parts])
        else:
            self._note(self.path)
        if absent := [file for file in self._files if not file.exists()]:
            raise InputError(f"{path} refers to {absent[0]}, which is not a file on this machine.")

    def _note(self, file: Path) -> dict[str, Any]:
        with _reading(file, str(file)) as dataset:
            if not dataset.count:
                raise InputError(f"{file} has no raster bands.")
            self._files += map(Path, dataset.files)
            return describe_file(dataset)

    def near(self, window: Window) -> Self:
        """Give a source that agrees with this inside a window, and is cheap to open and to send."""
        part = copy.copy(self)
        part._files, part._mosaic = [], self._mosaic and self._mosaic.near(window)
        return part

    def open(self, window: Window | None = None) -> AbstractContextManager[Any]:
        """Open as a rasterio dataset, to be read anywhere or only inside a window."""
        mosaic = self._mosaic if window is None else self.near(window)._mosaic
        return _reading(self.path, str(self.path) if mosaic is None else mosaic.vrt())

    def identity(self) -> str:
        """Describe every file behind the raster in a way that any change to one alters."""
        stats = [(str(file), file.stat()) for file in self._files]
        return repr([(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats])

    def georeference(self, resolution_m: float | None = None, crs: Any = None) -> tuple[Affine, CRS | None]:
        """Give the file's transform and system, or the plain frame for a file that has none.

        `crs` names the system of a file that has a transform but declares none, as with a world file.
        """
        with self.open(Window(0, 0, 0, 0)) as dataset:
            transform, declared = dataset.transform, as_crs(dataset.crs.to_wkt() if dataset.crs else None)
            plain, unrectified = PLAIN_FRAME_TAG in dataset.tags(), bool(dataset.gcps[0] or dataset.rpcs)
        crs = as_crs(crs)
        if declared is not None and crs is not None and not crs.equals(declared, ignore_axis_order=True):
            raise InputError(f"{self.path} declares {declared.name}, not {crs.name}; leave the CRS out.")
        if transform.is_degenerate:
            raise InputError(f"{self.path} has pixels of no size; its georeference is damaged.")
        if plain or (not transform.is_identity and (declared or crs)):
            return transform, declared or crs
        if crs is not None:
            raise InputError(f"{self.path} has no transform to place it in {crs.name}; leave the CRS out.")
        if resolution_m is not None:
            return image_frame(resolution_m), None
        if unrectified:
            raise InputError(f"{self.path} is placed only by control points; rectify it first with gdalwarp.")
        cure = "" if transform.is_identity else "the system of its coordinates (crs=, --crs) or "
        raise InputError(
            f"{self.path} is not georeferenced; give {cure}its metres per pixel "
            "(resolution_m=, --resolution)."
        )
