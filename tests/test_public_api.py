import inspect
import re
import subprocess
import sys

import pytest

import pytest_jev


def test_the_public_names_are_pinned():
    assert " ".join(pytest_jev.__all__) == (
        "Call Catalog Decision Health McpHealth Planner Recorder Results RoutingError Run Shadow State Step "
        "Tool digest_request evaluate load_cases load_catalog load_router load_state menu reordered wilson "
        "with_distractors"
    )


def test_no_public_name_imports_pytest():
    code = "import sys; from pytest_jev import *; sys.exit('pytest' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("name", sorted(set(pytest_jev.__all__) - {"RoutingError"}))
def test_a_public_docstring_names_every_parameter(name):
    public = getattr(pytest_jev, name)
    parameters = [each for each in inspect.signature(public).parameters if not each.startswith("_")]
    described = f"{public.__doc__} {public.__init__.__doc__}"
    assert [each for each in parameters if not re.search(rf"\b{each}\b", described)] == []
