"""Every reader, on files that were saved oddly, damaged or made by chance."""

import errno
import json
import re
import tomllib
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from run_strategies import values

from pytest_jev import RoutingError, load_cases, load_catalog
from pytest_jev.base.errors import NewerFormat
from pytest_jev.base.text import safe_name, write_text
from pytest_jev.gate.results_file import load_results
from pytest_jev.settings.load import settings_at
from pytest_jev.suite.frozen_split import load_split

ROOT = Path(__file__).parents[2]
SUITE = ROOT / "tests" / "formats" / "suite-1"
READERS = {
    "run.yaml": (load_cases, SUITE / "cases/run.yaml"),
    "requests.yaml": (load_cases, SUITE / "cases/requests.yaml"),
    "dev.yaml": (load_catalog, SUITE / "cases/catalogs/dev.yaml"),
    "split.json": (load_split, SUITE / "cases/split.json"),
    "baseline.json": (load_results, SUITE / "cassettes/baseline.json"),
    "pyproject.toml": (lambda path: settings_at(path.parent), SUITE / "pyproject.toml"),
}
VERSIONED = [name for name in READERS if name != "pyproject.toml"]
JSON = ["split.json", "baseline.json"]


def sample(name):
    return READERS[name][1].read_text("utf-8")


@pytest.fixture
def read(save):
    return lambda name, content: READERS[name][0](save(name, content))


@pytest.mark.parametrize("name", READERS)
def test_a_bom_crlf_and_blank_lines_change_nothing(read, name):
    assert read(name, "\ufeff\n" + sample(name).replace("\n", " \r\n\r\n")) == read(name, sample(name))


@pytest.mark.parametrize("name", READERS)
def test_utf_16_is_named(read, name):
    with pytest.raises(RoutingError, match=rf"{name}:1: is not UTF-8 text; save it as UTF-8"):
        read(name, sample(name).encode("utf-16"))


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("at", [0, 3, -1])
def test_a_merge_conflict_is_named(read, name, at):
    lines = sample(name).splitlines()
    line = at % len(lines) + 1
    lines[at] = f"<<<<<<< HEAD\n{lines[at]}\n=======\n{lines[at]}\n>>>>>>> other"
    with pytest.raises(RoutingError, match=rf"{name}:{line}: holds an unresolved merge conflict"):
        read(name, "\r\n".join(lines))


@pytest.mark.parametrize("name", VERSIONED)
def test_a_newer_format_is_refused_as_such(read, name):
    with pytest.raises(NewerFormat, match=r"format version 2.*upgrade"):
        read(name, re.sub(r'(version"?): 1', r"\1: 2", sample(name)).replace("tools", "renamed"))


@pytest.mark.parametrize("name", VERSIONED)
@pytest.mark.parametrize("content", ["", " \n"])
def test_an_empty_file_is_refused(read, name, content):
    with pytest.raises(RoutingError, match=rf"{name}:1: (is empty|has no tools)"):
        read(name, content)


@pytest.mark.parametrize("name", JSON)
def test_no_truncated_json_is_read(read, name):
    text = sample(name).rstrip()
    for size in range(1, len(text), len(text) // 40):
        with pytest.raises(RoutingError, match=rf"{name}:\d+: is not valid JSON.*restore it"):
            read(name, text[:size])


@pytest.mark.parametrize("name", ["requests.yaml", "dev.yaml"])
def test_yaml_that_ends_within_brackets_is_refused(read, name):
    with pytest.raises(RoutingError, match=rf"{name}:\d+: is not valid YAML"):
        read(name, sample(name)[:-4])


@pytest.mark.parametrize("name", JSON)
@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: text[:-1] + ",\n}", "remove the comma"),
        (lambda text: f"// ours\n{text}", "remove the comment"),
        (lambda text: f"```json\n{text}\n```", "Markdown fence"),
        (lambda text: text.replace('"version"', "“version”"), "curly quotes"),
        (lambda text: text[:25], "cut short"),
    ],
)
def test_a_slip_in_json_is_named(read, name, edit, cause):
    with pytest.raises(RoutingError, match=cause):
        read(name, edit(sample(name).rstrip()))


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"value": 0.2', '"value": NaN', ":12: the metric top1 holds a number"),
        ('"cost_usd": 0.0', '"cost_usd": -1', ":40: the step requests::meeting holds a number"),
        ("requests::thanks", "requests::meeting", ":41: the step requests::meeting stands twice"),
        ('"hit": true', '"hit": null', ":41: the step requests::thanks has neither"),
        ('"hit": true', '"hit": []', ":41: steps[2].hit should be true or false"),
        ('"dev": {', '"other": {', ":40: the step requests::meeting names a catalog"),
        ('"steps"', '"cases"', ":1: is not a results file"),
    ],
)
def test_edited_results_are_refused(read, old, new, problem):
    with pytest.raises(RoutingError, match=re.escape(problem)):
        read("baseline.json", sample("baseline.json").replace(old, new, 1))


SCRAPS = [
    *(bytes([byte]) for byte in b"[]{}:,-#&*!|>'\"\\\n\t=.0\x00\xff"),
    b"<<: ",
    b"? ",
    b"null",
    b"\\ud800",
]


@pytest.mark.parametrize("name", READERS)
@given(
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 30), st.sampled_from(SCRAPS)), min_size=1, max_size=3)
)
def test_only_our_error_escapes_from_damaged_bytes(read, name, edits):
    content = sample(name).encode()
    for share, dropped, scrap in edits:
        at = int(share * len(content))
        content = content[:at] + scrap + content[at + dropped :]
    with suppress(RoutingError):
        assert read(name, content) is not None


def places_in(data):
    for key, value in data.items() if isinstance(data, dict) else enumerate(data):
        yield data, key
        if isinstance(value, dict | list):
            yield from places_in(value)


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {as_toml(item)}" for key, item in value.items()) + "}"
    return f"[{', '.join(map(as_toml, value))}]" if isinstance(value, list) else json.dumps(value or False)


@pytest.mark.parametrize("name", READERS)
@given(st.data(), values | st.sampled_from([-1, 10**400, float("nan"), "\ud800"]))
def test_only_our_error_escapes_from_a_wrong_value_anywhere(read, name, data, value):
    is_toml = name.endswith(".toml")
    if is_toml:
        settings = tomllib.loads((ROOT / "examples/keyword/pyproject.toml").read_text())
        document = {"jev-routing": settings["tool"]["jev-routing"]}
    else:
        document = json.loads(sample(name)) if name in JSON else yaml.load(sample(name), yaml.CSafeLoader)
    places = list(places_in(document))
    parent, key = places[data.draw(st.integers(0, len(places) - 1))]
    parent[key] = value
    with suppress(RoutingError):
        assert read(name, f"tool = {as_toml(document)}" if is_toml else json.dumps(document)) is not None


def test_a_failed_write_keeps_the_old_file_and_leaves_no_other(save, monkeypatch):
    def fill_the_disk(path, data):
        path.write_text("ha")
        raise OSError(errno.ENOSPC, "No space left on device")

    path = save("a.json", "old")
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(RoutingError, match=r"a\.json: cannot be written: No space left"):
        write_text(path, "half")
    assert [(each, each.read_text()) for each in Path().iterdir()] == [(path, "old")]


def test_pitfall_any_run_id_gives_a_safe_and_distinct_file_name():
    ids = ["a" * 300, "a" * 301, "a/../b", "a-b", "A-b", "", "..", "会议", "\ud800"]
    stems = {safe_name(text) for text in ids}
    assert len(stems) == len(ids)
    assert all(re.fullmatch(r"[a-z0-9_-]{1,71}", stem) for stem in stems)
