"""jev-routing.toml, for a repository without pyproject.toml."""

import tomllib
from pathlib import Path

import pytest

from pytest_jev.base.errors import SettingsError
from pytest_jev.base.validation import ServerCommand
from pytest_jev.settings.editing import with_catalog, with_keys
from pytest_jev.settings.load import load_settings


def test_it_is_found_from_below_also_beside_a_pyproject_without_settings(save):
    save("pyproject.toml", '[tool.jev-routing]\nmenu = "guarded"\n')
    save("web/jev-routing.toml", '\ufeffmenu = "full"\r\n')
    save("web/pyproject.toml", '[project]\ndependencies = ["pytest-jev-routing"]\n')
    settings = load_settings(save("web/src/index.ts", "").parent)
    assert (settings.root.name, settings.menu) == ("web", "full")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('menu = "full"\n\n[[gates]]\nmetric = "top"\nmin = 0.5', r"jev-routing.toml:4: gates\[1\].metric"),
        ('# Ours.\nrouter = "mine"', r"jev-routing.toml:2: .*add \[routers.mine\]"),
        ('\n[tool.jev-routing]\nmenu = "full"', "jev-routing.toml:2: .*remove that header"),
        ('[tool.jev-routing.renames]\na = "b"', "leave `tool.jev-routing.` out"),
    ],
)
def test_a_message_has_its_line_and_its_headers(save, text, message):
    save("jev-routing.toml", text)
    with pytest.raises(SettingsError, match=message):
        load_settings()


def test_settings_in_both_files_are_refused(save):
    save("jev-routing.toml", "")
    save("pyproject.toml", "[tool.jev-routing.renames]\n")
    with pytest.raises(SettingsError, match="both contain settings"):
        load_settings()


@pytest.mark.parametrize(
    "text",
    ["", "# Ours.\r\n[renames]\r\na = 'b'", "catalogs.old = 'a.json'\n", "[catalogs]\nold = 'a.json'\n"],
)
def test_edits_land_at_the_right_level(save, tmp_path, text):
    path, before = save("jev-routing.toml", text), tomllib.loads(text)
    path.write_bytes(with_keys(tmp_path, {"router": "local"}))
    sources = [ServerCommand("node 'my server.js'"), "http://127.0.0.1:9/mcp", "skills"]
    path.write_bytes(with_catalog(tmp_path, "my tools", sources))
    written = [{"command": sources[0]}, {"url": sources[1]}, "skills"]
    catalogs = before.get("catalogs", {}) | {"my tools": written}
    assert tomllib.loads(Path(path).read_text()) == before | {"router": "local", "catalogs": catalogs}
    assert load_settings().catalogs["my tools"] == sources
