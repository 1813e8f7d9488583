from .fusion import fuse as fuse
from .proposal import propose_repairs as propose_repairs
from .proposal import repair as repair
from .updating import compare as compare
