"""Production loads the catalog that was tested."""

import os
import sys
from datetime import date
from pathlib import Path

import pytest

from pytest_jev import Catalog, RoutingError, Tool, load_catalog

APP = """
import datetime, os
TODAY, KEY = datetime.date.today(), os.environ.get("OPENAI_API_KEY")
TOOLS = [{"name": "refund"}]
"""


@pytest.fixture
def project(save):
    save("pyproject.toml", '[tool.jev-routing]\nnow = 2024-05-15\ncatalogs.shop = "shop_tools:TOOLS"\n')
    save("shop_tools.py", APP)
    save("cases/catalogs/desk.yaml", "tools: [{name: track}]")
    yield
    sys.modules.pop("shop_tools", None)


@pytest.mark.parametrize(
    ("given", "tool"),
    [
        ("shop", "refund"),
        ("shop_tools:TOOLS", "refund"),
        ("desk", "track"),
        ("cases/catalogs/desk.yaml", "track"),
        (Path("cases/catalogs/desk.yaml"), "track"),
    ],
)
def test_a_name_code_or_a_file(project, given, tool):
    assert load_catalog(given).names == (tool,)


def test_from_another_folder(project, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path.parent)
    assert load_catalog("shop", root=tmp_path).name == "shop"


def test_production_gets_neither_the_tests_clock_nor_a_stand_in_key(project):
    load_catalog("shop")
    module = sys.modules["shop_tools"]
    assert (
        module.TODAY.year == date.today().year and module.KEY is None and "OPENAI_API_KEY" not in os.environ
    )


@pytest.mark.parametrize(
    ("given", "fault"), [("shpo", "did you mean 'shop'"), ("gone.yaml", "cannot be read")]
)
def test_what_is_no_catalog(project, given, fault):
    with pytest.raises(RoutingError, match=fault):
        load_catalog(given)


@pytest.mark.parametrize("tools", [[{"name": "refund"}], [Tool("track"), print], "refund"])
def test_a_catalog_refuses_what_is_no_tool(tools):
    with pytest.raises(TypeError, match="holds only Tool objects"):
        Catalog(tools)
