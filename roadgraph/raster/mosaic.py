"""Adjoining GeoTIFFs on one grid, described to GDAL as one VRT."""

import copy
from pathlib import Path
from typing import Any, Self
from xml.etree import ElementTree

import numpy as np
import rasterio
from affine import Affine

from roadgraph.core.errors import InputError
from roadgraph.raster.evidence import Window

_SHARED = ("crs", "count", "dtype", "palette", "scales", "offsets")


def palette_of(dataset: Any) -> dict[int, tuple[int, ...]]:
    """Give the RGBA colour of each value of an open file; empty if it has no palette."""
    try:
        return dict(dataset.colormap(1)) if dataset.colorinterp[0].name == "palette" else {}
    except ValueError:  # A VRT may name its files' palette without holding it.
        return {}


def describe_file(dataset: Any) -> dict[str, Any]:
    """Note what a mosaic needs to know of an open file."""
    return {
        **dataset.profile,
        "colours": dataset.colorinterp,
        "names": dataset.descriptions,
        "scales": dataset.scales,
        "offsets": dataset.offsets,
        "palette": palette_of(dataset),
    }


class Mosaic:
    """Where each file lies on their common grid, given `describe_file` of each. Gaps are no-data."""

    def __init__(self, files: list[Path], profiles: list[dict[str, Any]]) -> None:
        if not files or any(not profile["crs"] for profile in profiles):
            raise InputError(
                "A folder is read as one scene, so every file in it needs a georeference; "
                "for independent chips use --each, or extract_each."
            )
        first = self._first = profiles[0]
        corners = []
        for file, profile in zip(files, profiles, strict=True):
            a, b, column, d, e, row = (~first["transform"] @ profile["transform"])[:6]
            drift = max(abs(a - 1), abs(b), abs(d), abs(e - 1)) * max(profile["width"], profile["height"])
            if drift > 0.5 or any(profile[key] != first[key] for key in _SHARED):
                raise InputError(
                    f"{file.name} differs from {files[0].name} in its CRS, pixel size, bands, palette or "
                    "type; warp them to one grid, or treat them as independent chips with --each."
                )
            corners.append((round(column), round(row)))
        origin = np.min(corners, axis=0)
        sizes = np.array([(profile["width"], profile["height"]) for profile in profiles])
        self._files, self._places = np.array(files, object), np.hstack([corners - origin, sizes])
        self._size = (corners - origin + sizes).max(axis=0)
        self._transform = first["transform"] @ Affine.translation(*origin.tolist())

    def near(self, window: Window) -> Self:
        """Keep the grid, but only the files that touch a window; GDAL parses every one at each opening."""
        corner, size = self._places[:, :2], self._places[:, 2:]
        touch = ((corner < (window.right, window.bottom)) & (corner + size > (window.left, window.top))).all(
            1
        )
        part = copy.copy(self)
        part._files, part._places = self._files[touch], self._places[touch]
        return part

    def vrt(self) -> str:
        """Give the XML that GDAL opens."""
        first, (width, height) = self._first, self._size.astype(str).tolist()
        root = ElementTree.Element("VRTDataset", rasterXSize=width, rasterYSize=height)
        _add(root, SRS=first["crs"].to_wkt(), GeoTransform=", ".join(map(repr, self._transform.to_gdal())))
        data_type = rasterio.dtypes.typename_fwd[rasterio.dtypes.dtype_rev[first["dtype"]]]
        for k, colour in enumerate(first["colours"]):
            band = ElementTree.SubElement(root, "VRTRasterBand", dataType=data_type, band=str(k + 1))
            _add(band, ColorInterp=colour.name, Description=first["names"][k] or "")
            _add(band, Scale=first["scales"][k], Offset=first["offsets"][k])
            if colour.name == "palette":
                table = ElementTree.SubElement(band, "ColorTable")
                for entry in first["palette"].values():
                    ElementTree.SubElement(table, "Entry", {f"c{i}": str(c) for i, c in enumerate(entry, 1)})
            # Where files overlap, one's blank border must not hide the other.
            self._add_sources(band, SourceBand=k + 1, UseMaskBand="true")
        mask = ElementTree.SubElement(
            ElementTree.SubElement(root, "MaskBand"), "VRTRasterBand", dataType="Byte"
        )
        if first["count"] == 1 and first["nodata"] == 0:
            # That is also a mask's background, so the files' extents say what is covered.
            self._add_sources(mask, SourceBand=1, ScaleRatio=0, ScaleOffset=255)
        else:
            self._add_sources(mask, SourceBand="mask,1", NODATA=0)
        return ElementTree.tostring(root, encoding="unicode")

    def _add_sources(self, band: ElementTree.Element, **settings: object) -> None:
        for file, (left, top, width, height) in zip(
            self._files, self._places.astype(str).tolist(), strict=True
        ):
            source = ElementTree.SubElement(band, "ComplexSource")
            _add(source, SourceFilename=file, **settings)
            ElementTree.SubElement(source, "SrcRect", xOff="0", yOff="0", xSize=width, ySize=height)
            ElementTree.SubElement(source, "DstRect", xOff=left, yOff=top, xSize=width, ySize=height)


def _add(parent: ElementTree.Element, **children: object) -> None:
    for tag, value in children.items():
        ElementTree.SubElement(parent, tag).text = str(value)
