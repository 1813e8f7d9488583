from .picture import plot as plot
