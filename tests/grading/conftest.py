import pytest

import roadgraph as rg
from roadgraph.recipes.grading_data import untagged


@pytest.fixture(scope="package")
def town():
    """A real town that no shipped model has seen, with its OSM grades and no other tag."""
    return untagged(rg.sample())
