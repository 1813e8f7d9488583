"""Write evidence as a GeoTIFF, tile by tile."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath, atomic
from roadgraph.raster.evidence import Evidence, Window
from roadgraph.raster.reading import FULL_SCALE_TAG
from roadgraph.raster.sources import PLAIN_FRAME_TAG, open_dataset
from roadgraph.raster.tiles import Arrays, Tiling, map_tiles


@dataclass(frozen=True)
class _Read:
    def __call__(self, evidence: Evidence, window: Window) -> Arrays:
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
    if Path(path).suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"A mask is written as a GeoTIFF, so {path} must end in .tif.")
    rows, columns = evidence.shape
    profile = {"driver": "GTiff", "width": columns, "height": rows, "count": 1, "dtype": "uint8"}
    layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
    place = {"transform": evidence.transform, "crs": evidence.crs and evidence.crs.to_wkt()}
    with atomic(path) as draft:
        with open_dataset(draft, "w", **profile, **layout, **place) as file:
            file.update_tags(**{FULL_SCALE_TAG: 255} | ({PLAIN_FRAME_TAG: 1} if evidence.crs is None else {}))
            if palette is not None:
                file.write_colormap(1, dict(palette))
            unmasked: list[Window] = []
            has_mask = False
            for window, tile in map_tiles(_Read(), evidence, tiling or Tiling(), stage):
                file.write(tile["levels"], 1, window=window.ranges)
                if "valid" in tile:
                    file.write_mask(tile["valid"], window=window.ranges)
                    has_mask = True
                else:
                    unmasked.append(window)
            for window in unmasked if has_mask else []:
                file.write_mask(np.ones(window.shape, bool), window=window.ranges)
        with open_dataset(draft) as file:  # GDAL reports a full disk on closing only by logging it.
            file.read(1, window=((rows - 1, rows), (0, columns)))
