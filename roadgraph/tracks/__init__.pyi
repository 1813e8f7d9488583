from .extraction import from_tracks as from_tracks
from .keygrids import fit_key_grids as fit_key_grids
from .keygrids import key_grid_table as key_grid_table
