"""Find the images and masks of a road data set, in the folder layouts that such sets come in."""

import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from roadgraph.core.errors import InputError, warn
from roadgraph.raster.sources import RASTER_SUFFIXES

__all__ = ["Pair", "find_pairs"]

_MASK_WORDS = {"mask", "masks", "label", "labels", "gt", "groundtruth", "annotation", "annotations", "map"}
_IMAGE_WORDS = {"image", "images", "img", "imgs", "sat"}
_HELD_OUT_WORDS = {"val", "valid", "validation"}
_TEST_WORDS = {"test", "testing"}
#: The end of the name of a tile that was cut from a larger scene.
_TILE = re.compile(r"_y\d+_x\d+$")


class Pair(NamedTuple):
    """An image, its mask, the scene that it shows, and whether the set keeps it for validation."""

    image: Path
    mask: Path
    scene: str
    held_out: bool


def _words(name: str) -> list[str]:
    return re.split(r"[\s_-]+", name.lower())


def find_pairs(folder: Path) -> list[Pair]:
    """Pair each image under a folder with its mask, leaving out any ``test`` folder.

    A mask has its image's name, and is marked as a mask by the last word of its name (``12_sat.jpg``
    and ``12_mask.png``) or by a word in a folder's (``train/12.tiff`` and ``train_labels/12.tif``).
    """
    found: dict[tuple[tuple[str, ...], str], tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for file in sorted(folder.rglob("*")):
        parts = file.relative_to(folder).parts
        if file.suffix.lower() not in RASTER_SUFFIXES or any(part.startswith(".") for part in parts):
            continue
        folders, name = [word for part in parts[:-1] for word in _words(part)], _words(file.stem)
        if _TEST_WORDS.isdisjoint(folders):
            is_mask = not _MASK_WORDS.isdisjoint([name[-1], *folders])
            roles = _MASK_WORDS | _IMAGE_WORDS
            place = tuple(word for word in folders if word not in roles)
            found[place, "_".join(name[:-1] if name[-1] in roles else name)][is_mask].append(file)

    pairs = []
    for (place, key), (images, masks) in found.items():
        if images and masks:
            if twice := [files for files in (images, masks) if len(files) > 1]:
                raise InputError(f"{twice[0][0]} and {twice[0][1]} stand for the same tile; keep one.")
            held_out = not _HELD_OUT_WORDS.isdisjoint(place)
            pairs.append(Pair(images[0], masks[0], "/".join([*place, _TILE.sub("", key)]), held_out))
    if not pairs:
        raise InputError(
            f"{folder} holds no image with a mask. Name them like 12_sat.jpg and 12_mask.png, or "
            "images/12.tif and labels/12.tif; or give road lines as labels= (--labels)."
        )
    # A folder with no mask at all is a part of the set whose labels are withheld, as in DeepGlobe.
    labelled = {place for (place, _), (_, masks) in found.items() if masks}
    lone = [(a + b)[0] for (place, _), (a, b) in found.items() if place in labelled and not (a and b)]
    if lone:
        warn(f"Left out {len(lone)} files that lack an image or a mask, such as {lone[0]}.")
    return pairs
