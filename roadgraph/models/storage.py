"""The model file: a versioned ``.npz`` of plain arrays with one JSON header."""

import json
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from roadgraph.core.arrays import Array
from roadgraph.core.errors import InputError
from roadgraph.core.files import FilePath, atomic, existing

FORMAT_VERSION = 1


def save_arrays(path: FilePath, header: Mapping[str, Any], arrays: Mapping[str, Array]) -> None:
    """Write a model, replacing any earlier file only once the new one is whole."""
    text = json.dumps({**header, "format_version": FORMAT_VERSION})
    with atomic(path) as draft, draft.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, header=text, **arrays)


def load_arrays(path: FilePath) -> tuple[dict[str, Any], dict[str, Array]]:
    """Read a model's header and arrays. No code in the file can run."""
    file = existing(path)
    try:
        with file.open("rb") as stream, np.load(stream, allow_pickle=False) as stored:
            header = json.loads(str(stored["header"]))
            if header["format_version"] <= FORMAT_VERSION:
                return header, {name: stored[name] for name in stored if name != "header"}
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"{path} is not a roadgraph model, or is damaged.") from error
    raise InputError(f"{path} has model format {header['format_version']}; upgrade roadgraph to read it.")
