from .core.edits import Edits as Edits
from .core.errors import InputError as InputError
from .core.errors import MissingExtraError as MissingExtraError
from .core.errors import RoadGraphError as RoadGraphError
from .core.errors import RoadGraphWarning as RoadGraphWarning
from .core.graph import RoadGraph as RoadGraph
from .reconnect.proposal import propose_repairs as propose_repairs
from .reconnect.proposal import repair as repair
