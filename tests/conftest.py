"""Fixtures for every folder of tests."""

from contextlib import closing

import pytest
from support import connect


@pytest.fixture
def db():
    """An empty database in memory, with the extension loaded."""
    with closing(connect()) as connection:
        yield connection
