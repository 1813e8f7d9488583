"""From grids of road evidence to graphs, and back."""
