"""The one fixture that puts test data on every backend, and the folder of reference data."""

import os
from pathlib import Path

import pytest

from tests.placements import PLACEMENTS


@pytest.fixture(params=list(PLACEMENTS))
def on(request, monkeypatch):
    """`on(values, dtype=None)` makes an array of one library on one backend; see `tests.placements`."""
    return PLACEMENTS[request.param](monkeypatch)


@pytest.fixture(scope="session")
def reference_data():
    if not os.environ.get("GPUEVAL_REFERENCE_DATA"):
        pytest.skip("GPUEVAL_REFERENCE_DATA does not name a folder of reference data")
    return Path(os.environ["GPUEVAL_REFERENCE_DATA"])
