from .masks import simulate_mask as simulate_mask
from .tracks import Receiver as Receiver
from .tracks import simulate_tracks as simulate_tracks
