from .proposal import propose_repairs as propose_repairs
from .proposal import repair as repair
