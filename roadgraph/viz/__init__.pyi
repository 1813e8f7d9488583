from .page import Map as Map
from .page import explore as explore
from .picture import plot as plot
