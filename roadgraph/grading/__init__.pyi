from .fitting import fit_grader as fit_grader
from .forest import ForestHead as ForestHead
from .grader import Grader as Grader
from .grader import grade as grade
from .grader import shipped_grader as shipped_grader
from .labels import labels_from as labels_from
from .prompts import Prompts as Prompts
from .prompts import Scale as Scale
