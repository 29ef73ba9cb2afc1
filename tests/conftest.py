import os
import shutil
import signal

import pytest

pytest.register_assert_rewrite("harness", "fleet")

from harness import Preheat  # noqa: E402

# A background job starts with SIGINT ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    """For the package's shared compiler, which reads the environment once."""
    folder = tmp_path_factory.mktemp("cache")
    os.environ["PREHEAT_CACHE_DIR"] = str(folder)
    os.environ["PREHEAT_SERVER"] = "off"  # It would outlive the tests.
    yield
    shutil.rmtree(folder)


@pytest.fixture
def preheat(tmp_path):
    yield Preheat(tmp_path)
    shutil.rmtree(tmp_path, ignore_errors=True)  # A PCH is large. nsys may still be removing files of its own.


@pytest.fixture
def caching(preheat):
    """The command as users have it, with its cache of results on."""
    del preheat.env["PREHEAT_CACHE"]
    return preheat


@pytest.fixture
def gpu(preheat):
    """A compile with no target needs a GPU to take one from."""
    process = preheat.start("compile", "/dev/null")
    message = process.communicate()[1]
    if "there is no GPU" in message and not os.environ.get("PREHEAT_REQUIRE_GPU"):
        pytest.skip("no GPU")
    assert process.returncode == 0, message
