"""Find pretrained models, and remember their answers."""

import hashlib
import json
import sqlite3
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from roadgraph.core.errors import InputError, require
from roadgraph.core.files import FilePath
from roadgraph.nn.devices import mixed_precision

_FILES = ["*.json", "*.jinja", "*.model", "*.safetensors", "*.txt"]


def download(name: str, files: list[str]) -> Path:
    """Give the folder of a model's files from the Hugging Face hub, fetching those that are not cached."""
    hub = require("huggingface_hub", extra="nn")
    try:
        return Path(hub.snapshot_download(name, allow_patterns=files))
    except Exception as error:  # Its HTTP client, whose errors pass through, differs between versions.
        raise InputError(
            f"{name} is not a folder, and could not be fetched from the Hugging Face hub "
            f"({type(error).__name__}). Check the name and the connection."
        ) from error


class Pretrained:
    """A model's files, from a folder or by name from the Hugging Face hub.

    Only safetensors weights are read, and no code from the model's repository runs.
    """

    def __init__(self, model: FilePath) -> None:
        self.name, self.folder = str(model), Path(model).expanduser()
        if not self.folder.is_dir():
            if not isinstance(model, str) or self.folder.exists():  # A path is never sent to the hub.
                raise InputError(f"{model} is not a folder; give the folder that holds the model's files.")
            self.folder = download(model, _FILES)
        weights = sorted(self.folder.glob("*.safetensors"))
        if not weights:
            raise InputError(f"{model} has no .safetensors weights; other formats can run code on loading.")
        digest = hashlib.blake2b(digest_size=12)
        for path in weights:
            with path.open("rb") as file:
                for offset in range(0, path.stat().st_size, 2**20):
                    file.seek(offset)
                    digest.update(file.read(4096))
        #: Tells sets of weights apart, wherever they are stored.
        self.fingerprint = digest.hexdigest()

    def read_json(self, name: str) -> dict[str, Any]:
        """Read one of the model's settings files."""
        try:
            return dict(json.loads((self.folder / name).read_bytes()))
        except (OSError, ValueError) as error:
            raise InputError(f"{self.name} has no readable {name}.") from error

    def load(self, kind: str, **options: Any) -> Any:
        """Load a part of the model with the transformers class of this name, such as ``AutoModel``."""
        try:
            loader = getattr(require("transformers", extra="nn"), kind)
            return loader.from_pretrained(self.folder, trust_remote_code=False, **options)
        except ImportError:
            for module in ("sentencepiece", "google.protobuf", "PIL"):
                require(module, extra="nn")
            raise
        except (OSError, ValueError, RuntimeError, SafetensorError) as error:
            raise InputError(f"{self.name} cannot be loaded as {kind}: {str(error)[:200]}") from error

    def load_network(self, kind: str, device: torch.device, dtype: torch.dtype | None = None) -> Any:
        """Load the model for inference; by default in the precision that the device computes in."""
        with mixed_precision(device):
            dtype = dtype or (torch.bfloat16 if torch.is_autocast_enabled(device.type) else torch.float32)
        # Left to the model's own settings, attention may be code from the hub, and weights a pickle.
        network, report = self.load(
            kind, dtype=dtype, attn_implementation="sdpa", use_safetensors=True, output_loading_info=True
        )
        # transformers fills these with random numbers. A text encoder's pooler is not used.
        if absent := sorted(name for name in report["missing_keys"] if not name.startswith("pooler.")):
            raise InputError(f"{self.name} lacks {len(absent)} of its weights, such as {absent[0]}.")
        return network.to(device).eval()


class Answers:
    """A store of a model's answers, found by a digest of all that it was given.

    `folder` is where to keep them: True for beside the downloaded models, False for nowhere.
    """

    def __init__(self, folder: FilePath | bool, *model: object) -> None:
        if folder is True:
            folder = require("huggingface_hub", extra="nn").cached_assets_path("roadgraph")
        self._path: Path | str = ":memory:"
        if folder is not False:
            Path(folder).expanduser().mkdir(parents=True, exist_ok=True)
            self._path = Path(folder, "answers-1.sqlite").expanduser()
        self._model = repr(model).encode()

    def get(self, questions: Sequence[bytes], compute: Callable[[list[int]], list[bytes]]) -> list[bytes]:
        """Look the questions up, and have `compute` answer those at the positions that are new."""
        keys = [hashlib.sha256(self._model + question).digest() for question in questions]
        try:
            with closing(sqlite3.connect(self._path, timeout=60)) as store, store:
                store.execute("CREATE TABLE IF NOT EXISTS answers (key BLOB PRIMARY KEY, answer BLOB)")
                query = f"SELECT key, answer FROM answers WHERE key IN ({','.join('?' * len(keys))})"
                known = dict(store.execute(query, keys))
                if new := [k for k, key in enumerate(keys) if key not in known]:
                    fresh = {keys[k]: answer for k, answer in zip(new, compute(new), strict=True)}
                    store.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?)", fresh.items())
                    known |= fresh
        except sqlite3.Error as error:
            raise InputError(
                f"Cannot use the cache {self._path} ({error}); delete it or name another."
            ) from error
        return [known[key] for key in keys]
