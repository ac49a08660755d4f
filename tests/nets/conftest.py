"""Fixtures for the tests of nets."""

import pytest
from net_texts import ENGINES


@pytest.fixture(params=ENGINES)
def engine(request, monkeypatch):
    """Run the test once on each engine."""
    monkeypatch.setenv("DEMITASSE_ENGINE", request.param)
    return request.param
