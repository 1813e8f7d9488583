"""Neural networks. This is the only part of roadgraph that needs the ``nn`` extra."""

import lazy_loader

from roadgraph.core.errors import require

require("torch", extra="nn")
require("safetensors", extra="nn")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
