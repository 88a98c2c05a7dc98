import subprocess
import sys

import pytest_jev


def test_the_public_names_are_pinned():
    assert " ".join(pytest_jev.__all__) == (
        "Call Catalog Decision Health McpHealth Planner Recorder Results RoutingError Run Shadow State Step "
        "Tool evaluate load_cases load_catalog load_router load_state menu reordered wilson with_distractors"
    )


def test_no_public_name_imports_pytest():
    code = "import sys; from pytest_jev import *; sys.exit('pytest' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
