from .grades import GradeScores as GradeScores
from .grades import score_grades as score_grades
from .report import Report as Report
from .scoring import score as score
from .settings import BENCHMARKS as BENCHMARKS
from .settings import AplsSettings as AplsSettings
from .settings import Settings as Settings
from .settings import TopoSettings as TopoSettings
