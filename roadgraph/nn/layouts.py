"""Find the images and masks of a road data set, in the folder layouts that such sets come in."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from roadgraph.core.errors import InputError, warn
from roadgraph.raster.sources import RASTER_SUFFIXES

__all__ = ["Pair", "find_pairs"]

_MASK_WORDS = {"mask", "label", "gt", "groundtruth", "truth", "ann", "annotation", "map", "target", "output"}
#: "ground" goes with "truth", and like the rest is left out when names are matched.
_IMAGE_WORDS = {"image", "img", "sat", "input", "rgb", "ground"}
_HELD_OUT_WORDS = {"val", "valid", "validation"}
_TEST_WORDS = {"test", "testing"}
#: The end of the name of a tile that was cut from a larger scene.
_TILE = re.compile(r"_(y_\d+_x|x_\d+_y)_\d+$")


class Pair(NamedTuple):
    """An image, its mask, the scene that it shows, and whether the set keeps it for validation."""

    image: Path
    mask: Path
    scene: str
    held_out: bool


def _words(name: str) -> list[str]:
    """Split at separators, at changes of case and at digits, and take the plural off the words of a role."""
    words = re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    return [
        word[:-1] if word[-1] == "s" and word[:-1] in _MASK_WORDS | _IMAGE_WORDS else word for word in words
    ]


def _rasters(folder: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """List the rasters under a folder by name, following links but not round in a circle."""
    for path in sorted(path for path in folder.iterdir() if not path.name.startswith(".")):
        if path.is_dir():
            if path.resolve() not in (inside := above | {folder.resolve()}):
                yield from _rasters(path, inside)
        elif path.suffix.lower() in RASTER_SUFFIXES:
            yield path


def find_pairs(folder: Path) -> list[Pair]:
    """Pair each image under a folder with its mask, leaving out any ``test`` folder.

    The paths of a pair differ only in words such as image and mask, and the mask's has more words for a mask:
    ``12_sat.jpg`` and ``12_mask.png``, or ``train/img12.tiff`` and ``train_labels/label12.tif``.
    """
    found: dict[tuple[tuple[str, ...], str], list[tuple[int, Path]]] = defaultdict(list)
    roles = _MASK_WORDS | _IMAGE_WORDS
    for file in _rasters(folder):
        folders, name = _words("/".join(file.relative_to(folder).parts[:-1])), _words(file.stem)
        if _TEST_WORDS.isdisjoint(folders):
            place, key = ([word for word in words if word not in roles] for words in (folders, name))
            found[tuple(place), "_".join(key)].append((sum(w in _MASK_WORDS for w in folders + name), file))

    pairs, lone = [], []
    for (where, tile), files in found.items():
        fewest = min(files)[0]
        images, masks = (
            [file for marks, file in files if (marks > fewest) == side] for side in (False, True)
        )
        if not masks:
            lone += images
        elif twice := [same for same in (images, masks) if len(same) > 1]:
            raise InputError(f"{twice[0][0]} and {twice[0][1]} stand for the same tile; keep one.")
        else:
            held_out = not _HELD_OUT_WORDS.isdisjoint(where)
            pairs.append(Pair(images[0], masks[0], "/".join([*where, _TILE.sub("", tile)]), held_out))
    if not pairs:
        raise InputError(
            f"{folder} holds no image with a mask. Name them like 12_sat.jpg and 12_mask.png, or "
            "images/12.tif and labels/12.tif; or give road lines as labels= (--labels)."
        )
    if lone:
        warn(f"Left out {len(lone):,} files that lack an image or a mask, such as {lone[0]}.")
    return pairs
