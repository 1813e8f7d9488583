"""Write evidence as a GeoTIFF, tile by tile."""

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.enums import MaskFlags
from rasterio.errors import RasterioIOError

from roadgraph.core.arrays import Array
from roadgraph.core.files import FilePath, atomic, check_geotiff
from roadgraph.core.workers import cores, spread
from roadgraph.raster.evidence import Evidence, Window
from roadgraph.raster.reading import FULL_SCALE_TAG
from roadgraph.raster.sources import PLAIN_FRAME_TAG, open_dataset
from roadgraph.raster.tiles import Arrays, Tiling, map_tiles


@dataclass(frozen=True)
class ReadTile:
    """The tile task that gives the evidence itself."""

    def __call__(self, evidence: Evidence, window: Window) -> Arrays:
        """Read the window."""
        levels, valid = evidence.read(window)
        return {"levels": levels} if valid is None else {"levels": levels, "valid": valid}


def write_mask(
    evidence: Evidence,
    path: FilePath,
    *,
    palette: Mapping[int, tuple[int, ...]] | None = None,
    tiling: Tiling | None = None,
    stage: str = "Writing the raster",
) -> None:
    """Write road probability, from 0 to 255, as a tiled GeoTIFF that `from_mask` reads back.

    Parameters
    ----------
    evidence
        A `Raster`, or evidence of any size.
    path
        A ``.tif`` file. It is replaced only once the new one is whole.
    palette
        An RGBA colour for each level in use.
    tiling
        How the tiles are run.
    stage
        What progress calls the work.
    """
    check_geotiff(path)
    rows, columns = evidence.shape
    profile = {"driver": "GTiff", "width": columns, "height": rows, "count": 1, "dtype": "uint8"}
    layout = {
        "tiled": True,
        "compress": "deflate",
        "zlevel": 1,
        "bigtiff": "if_safer",
        "num_threads": cores(),
    }
    place = {"transform": evidence.transform, "crs": evidence.crs and evidence.crs.to_wkt()}
    tags = {FULL_SCALE_TAG: 255} | ({PLAIN_FRAME_TAG: 1} if evidence.crs is None else {})
    with atomic(path) as draft:
        try:
            with (
                rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True),  # Before GDAL 3.9, the mask is a second file.
                open_dataset(draft, "w", **profile, **layout, **place) as file,
            ):
                file.update_tags(**tags)
                if palette is not None:
                    file.write_colormap(1, dict(palette))
                written = _write_tiles(file, map_tiles(ReadTile(), evidence, tiling or Tiling(), stage))
            _read_back(draft, written)
        except RasterioIOError as error:
            raise OSError(f"Cannot write {path}. Is the disk full? ({error.__cause__ or error})") from error


def _read_back(draft: Path, written: Mapping[Window, tuple[int, int]]) -> None:
    """Check every tile, since GDAL only logs a disk that fills as the file closes."""

    def is_whole(window: Window) -> bool:
        with open_dataset(draft) as file:
            masked = MaskFlags.all_valid not in file.mask_flag_enums[0]
            valid = file.read_masks(1, window=window.ranges) if masked else None
            return _checksum(file.read(1, window=window.ranges), valid) == written[window]

    if not all(spread(is_whole, written)):
        raise RasterioIOError("the file came out incomplete")


def _checksum(levels: Array, valid: Array | None) -> tuple[int, int]:
    covered = levels.size if valid is None else int(np.count_nonzero(valid))
    return zlib.crc32(np.ascontiguousarray(levels).data), covered


def _write_tiles(file: Any, tiles: Iterable[tuple[Window, Arrays]]) -> dict[Window, tuple[int, int]]:
    checksums, unmasked = {}, []
    for window, tile in tiles:
        file.write(tile["levels"], 1, window=window.ranges)
        checksums[window] = _checksum(tile["levels"], tile.get("valid"))
        if "valid" in tile:
            file.write_mask(tile["valid"], window=window.ranges)
        else:
            unmasked.append(window)
    if len(unmasked) < len(checksums):  # Once the file has a mask, whatever it leaves out has no data.
        for window in unmasked:
            file.write_mask(np.ones(window.shape, bool), window=window.ranges)
    return checksums
