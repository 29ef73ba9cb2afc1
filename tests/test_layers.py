"""scripts/check_layers.py, on small made-up source trees."""

import subprocess
import sys

import pytest
from harness import ROOT

pytestmark = pytest.mark.quick

PACKAGE = "frontends/python/package"

# Each layer uses earlier ones, and one folder uses its sibling. The package has a diamond, which is no circle.
CLEAN = {
    "util/text.hpp": "#include <string>\n",
    "cache/keys/key.hpp": '#include "util/text.hpp"\n',
    "cache/keys/key.cpp": '#include "key.hpp"\n',
    "cache/pack/pack.hpp": '#include "cache/keys/key.hpp"\n',
    "cache/store/store.hpp": '#include "cache/pack/pack.hpp"\n',
    "compile/engine.hpp": '#include "cache/store/store.hpp"\n#include "util/text.hpp"\n',
    f"{PACKAGE}/__init__.py": "from . import _left, _native, _right\n",
    f"{PACKAGE}/_left.py": "from ._base import value\n",
    f"{PACKAGE}/_right.py": "import package._base\n",
    f"{PACKAGE}/_base.py": "import os\n\nfrom . import _native\n\nvalue = 1\n",
}


@pytest.fixture
def faults(tmp_path):
    """Checks the clean tree with some files added, and returns the lines that the script prints."""

    def check(added):
        for name, text in (CLEAN | added).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        command = [sys.executable, ROOT / "scripts" / "check_layers.py", tmp_path]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == (1 if done.stderr else 0)
        return done.stderr.splitlines()

    return check


def test_a_clean_tree_passes(faults):
    assert faults({}) == []


@pytest.mark.parametrize(
    "directive", ['#include "kernels/tune.hpp"', "  #  include <kernels/tune.hpp>", '#include "../kernels/tune.hpp"']
)
def test_an_include_of_a_later_layer_fails(faults, directive):
    found = faults({"kernels/tune.hpp": "", "util/file.cpp": f"// A comment.\n\n{directive}\n"})
    assert found == ["util/file.cpp:3: util uses kernels, which is in a later layer"]


def test_a_circle_of_folders_within_a_layer_fails(faults):
    (fault,) = faults({"cache/keys/manifest.cpp": '#include "cache/store/store.hpp"\n'})
    assert set(fault.removeprefix("a circle: ").split(", ")) == {
        "cache/keys uses cache/store (cache/keys/manifest.cpp:1)",
        "cache/store uses cache/pack (cache/store/store.hpp:1)",
        "cache/pack uses cache/keys (cache/pack/pack.hpp:1)",
    }


@pytest.mark.parametrize(
    "statement",
    [
        "\nfrom . import _left",
        "\nimport package._left",
        "def late():\n    from ._left import value",
        "if TYPE_CHECKING:\n    from package._left import value",
    ],
)
def test_a_circle_of_modules_fails_wherever_the_import_stands(faults, statement):
    (fault,) = faults({f"{PACKAGE}/_base.py": statement})
    assert set(fault.removeprefix("a circle: ").split(", ")) == {
        "_base uses _left (_base.py:2)",
        "_left uses _base (_left.py:1)",
    }


def test_a_module_that_imports_from_its_own_package_closes_a_circle(faults):
    (fault,) = faults({f"{PACKAGE}/_left.py": "from . import some_public_name\n"})
    assert "_left uses __init__ (_left.py:1)" in fault and "__init__ uses _left (__init__.py:1)" in fault


def test_a_folder_in_no_layer_fails(faults):
    (fault,) = faults({"helpers/misc.cpp": '#include "util/text.hpp"\n'})
    assert fault.startswith("helpers lies in none of the layers")
