from .core.errors import InputError as InputError
from .core.errors import MissingExtraError as MissingExtraError
from .core.errors import RoadGraphError as RoadGraphError
from .core.errors import RoadGraphWarning as RoadGraphWarning
from .core.graph import RoadGraph as RoadGraph
