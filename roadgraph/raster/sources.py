"""Raster files on disk: one file, a VRT, or a folder of adjoining GeoTIFFs taken as one."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
from affine import Affine
from pyproj import CRS

from roadgraph.core.crs import as_crs
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath, existing
from roadgraph.raster.evidence import image_frame

RASTER_SUFFIXES = (".tif", ".tiff", ".vrt", ".png", ".jpg", ".jpeg", ".jp2", ".bmp", ".img")
#: A tag on the files that we write in a plain frame: their transform is in metres although they have no CRS.
PLAIN_FRAME_TAG = "ROADGRAPH_PLAIN_FRAME"

_OPENING = threading.Lock()  # Warning filters are shared by all threads.


def open_dataset(name: Any, mode: str = "r", **options: Any) -> Any:
    """Call `rasterio.open` without its warning for a missing georeference, which we deal with."""
    with _OPENING, warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(name, mode, **options)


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
        self._name = str(self.path)
        if self.path.is_dir():
            self._name = _mosaic([file for file in raster_files(self.path) if file.suffix.lower() != ".vrt"])
        with self.open() as dataset:
            self._files = [Path(name) for name in dataset.files if not name.startswith("<")]
            if not dataset.count:
                raise InputError(f"{path} has no raster bands.")
        if absent := [file for file in self._files if not file.exists()]:
            raise InputError(f"{path} refers to {absent[0]}, which is not a file on this machine.")

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Open as a rasterio dataset; a failure to read, then or later, names the file."""
        try:
            # GDAL's shortcut for whole PNGs reads a truncated one without complaint.
            with rasterio.Env(GDAL_PNG_WHOLE_IMAGE_OPTIM="NO"), open_dataset(self._name) as dataset:
                yield dataset
        except rasterio.errors.RasterioError as error:
            raise InputError(f"Cannot read {self.path} as a raster: {error.__cause__ or error}") from error

    def identity(self) -> str:
        """Describe every file behind the raster in a way that any change to one alters."""
        stats = [(str(file), file.stat()) for file in self._files]
        return repr([(name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats])

    def georeference(self, resolution_m: float | None = None, crs: Any = None) -> tuple[Affine, CRS | None]:
        """Give the file's transform and system, or the plain frame for a file that has none.

        `crs` names the system of a file that has a transform but declares none, as with a world file.
        """
        with self.open() as dataset:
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


def _mosaic(files: list[Path]) -> str:
    """Describe GeoTIFFs on one grid as a VRT, in which gaps between them are no-data."""
    profiles = []
    for file in files:
        with RasterSource(file).open() as dataset:
            profiles.append({**dataset.profile, "colours": dataset.colorinterp})
    if not files or any(not profile["crs"] for profile in profiles):
        raise InputError(
            "A folder is read as one scene, so every file in it needs a georeference; "
            "for independent chips use --each, or extract_each."
        )
    first = profiles[0]
    corners = []
    for file, profile in zip(files, profiles, strict=True):
        a, b, column, d, e, row = (~first["transform"] @ profile["transform"])[:6]
        drift = max(abs(a - 1), abs(b), abs(d), abs(e - 1)) * max(profile["width"], profile["height"])
        if drift > 0.5 or any(profile[key] != first[key] for key in ("crs", "count", "dtype")):
            raise InputError(
                f"{file.name} differs from {files[0].name} in its CRS, pixel size, bands or type; "
                "warp them to one grid, or treat them as independent chips with --each."
            )
        corners.append((round(column), round(row)))
    origin = np.min(corners, axis=0)
    sizes = np.array([(profile["width"], profile["height"]) for profile in profiles])
    places = np.hstack([corners - origin, sizes])
    width, height = (places[:, :2] + sizes).max(axis=0)

    root = ElementTree.Element("VRTDataset", rasterXSize=str(width), rasterYSize=str(height))
    ElementTree.SubElement(root, "SRS").text = first["crs"].to_wkt()
    transform = first["transform"] @ Affine.translation(*origin.tolist())
    ElementTree.SubElement(root, "GeoTransform").text = ", ".join(map(repr, transform.to_gdal()))
    data_type = rasterio.dtypes.typename_fwd[rasterio.dtypes.dtype_rev[first["dtype"]]]
    for number, colour in enumerate(first["colours"], 1):
        band = ElementTree.SubElement(root, "VRTRasterBand", dataType=data_type, band=str(number))
        ElementTree.SubElement(band, "ColorInterp").text = colour.name
        _add_sources(band, files, places, str(number))
    mask = ElementTree.SubElement(ElementTree.SubElement(root, "MaskBand"), "VRTRasterBand", dataType="Byte")
    # A mask's no-data value of 0 is also its background, so there the files' extents say what is covered.
    extents_only = first["count"] == 1 and first["nodata"] == 0
    _add_sources(mask, files, places, "1" if extents_only else "mask,1", constant=extents_only)
    return ElementTree.tostring(root, encoding="unicode")


def _add_sources(
    band: ElementTree.Element, files: list[Path], places: Any, number: str, constant: bool = False
) -> None:
    for file, (left, top, width, height) in zip(files, places.astype(str).tolist(), strict=True):
        source = ElementTree.SubElement(band, "ComplexSource")
        ElementTree.SubElement(source, "SourceFilename", relativeToVRT="0").text = str(file)
        ElementTree.SubElement(source, "SourceBand").text = number
        ElementTree.SubElement(source, "SrcRect", xOff="0", yOff="0", xSize=width, ySize=height)
        ElementTree.SubElement(source, "DstRect", xOff=left, yOff=top, xSize=width, ySize=height)
        if constant:
            ElementTree.SubElement(source, "ScaleRatio").text = "0"
            ElementTree.SubElement(source, "ScaleOffset").text = "255"
        elif number.startswith("mask"):
            ElementTree.SubElement(source, "NODATA").text = "0"
        else:  # Where files overlap, one's blank border must not hide the other.
            ElementTree.SubElement(source, "UseMaskBand").text = "true"
