import pytest

import roadgraph as rg
from tests.metrics.maps import damaged


@pytest.fixture(scope="session")
def town():
    return rg.sample().replace(footprint=None)


@pytest.fixture(scope="session")
def broken_town(town):
    return damaged(town)
