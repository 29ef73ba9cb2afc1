import ctypes

import pytest
from harness import BUILD
from stand_ins import RecordingDriver

import preheat


@pytest.fixture
def compiler(tmp_path):
    """With its number of jobs given, it does not wait for the cores that other tests take."""
    return preheat.Compiler(cache_dir=tmp_path / "results", pch="off", jobs=2)


@pytest.fixture
def driver(request):
    if request.config.option.markexpr != "stand_in":
        pytest.skip("a process has one driver: `make test` runs these apart, as `pytest -m stand_in`")
    library = ctypes.CDLL(BUILD / "tests" / "librecording_driver.so")
    library.cuCtxSetCurrent(1)
    return RecordingDriver(library)
