"""Input past a limit, read by a process whose memory and processor time are capped."""

import json
import subprocess
import sys

import pytest

from pytest_jev import RoutingError, load_cases
from pytest_jev.base.text import MAX_DEPTH, MAX_ENTRIES, MAX_YAML_VALUES, MEGABYTE

CAPPED_READER = """
import json, pathlib, resource, sys
from pytest_jev import RoutingError, load_cases, load_catalog
from pytest_jev.gate.results_file import load_results
from pytest_jev.suite.frozen_split import load_split
from pytest_jev.settings.load import settings_at

resource.setrlimit(resource.RLIMIT_AS, (500 * 2**20,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
readers = {"cases": load_cases, "catalog": load_catalog, "results": load_results, "split": load_split}
for path in map(pathlib.Path, sys.argv[1:]):
    try:
        readers[path.stem](path) if path.stem in readers else settings_at(path.parent)
        print(json.dumps("read"))
    except RoutingError as error:
        print(json.dumps(str(error)[:500]))
"""
DEEP = "nested deeper than the limit of 64 levels"
YAML = ["cases.yaml", "catalog.yaml"]
JSON = ["catalog.json", "split.json", "results.json"]
TOML = ["pyproject.toml"]


def bomb(seed, levels):
    return f"a0: &a0 {seed}\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(levels))


def nested(depth):
    return "[" * depth + "1" + "]" * depth


# Content that is a number stands for one line of that many bytes.
REFUSED = {
    "brackets": (YAML + JSON, "[" * 200_000, DEEP),
    "braces": (YAML + JSON, '{"a":' * 100_000, DEEP),
    "dashes": (YAML, "- " * 200_000, DEEP),
    "deep by aliases": (YAML, f"a: &a {nested(60)}\nb: [[[[[[*a]]]]]]", DEEP),
    "deep schema": (["catalog.json"], f'[{{"name": "a", "parameters": {{"a": {nested(70)}}}}}]', DEEP),
    "deep array": (TOML, "a = " + "[" * 200_000, DEEP),
    "deep key": (TOML, "a." * 200_000 + "a = 1", DEEP),
    "deep quoted key": (TOML, '"a b".' * 100_000 + "a = 1", DEEP),
    "alias bomb": (["cases.yaml"], bomb("x", 12), "expands past the limit"),
    "text bomb": (YAML, bomb("x" * 100_000, 5), "expands past the limit"),
    "circular alias": (YAML, "a: &a [*a]", "before its anchor"),
    "long merge": (
        ["cases.yaml"],
        f"a: {{<<: [{''.join(f'{{k{n}: 1}},' for n in range(30_000))}]}}",
        "a is not",
    ),
    "huge line": ([*YAML, "catalog.json", "split.json"], 32 * MEGABYTE + 1, "over the limit of 32 MB"),
    "huge results": (["results.json"], 4096 * MEGABYTE, "over the limit of 256 MB"),
    "huge settings": (TOML, MEGABYTE + 1, "over the limit of 1 MB"),
    "many values": (
        ["catalog.json", "split.json"],
        "[" + "0," * (MAX_YAML_VALUES + 1) + "0]",
        "2,000,000 values",
    ),
    "many steps": (["cases.yaml"], "steps:\n" + "- a\n" * (MAX_ENTRIES + 1), "100,000 steps"),
    "many tools": (["catalog.json"], json.dumps(["a"] * (MAX_ENTRIES + 1)), "100,000 tools"),
    "many faults": (
        ["results.json"],
        '{"version": 1, "router": "a", "steps": [' + "{}," * 2_100_000 + "{}]}",
        "id is",
    ),
    "many routers": (
        TOML,
        "".join(f"tool.jev-routing.routers.r{n}.kind = 'local'\n" for n in range(101)),
        "100 rou",
    ),
    "many keys": (
        TOML,
        "[tool.jev-routing]\n" + "".join(f"k{n} = 1\n" for n in range(20_000)),
        ":2: k0 is not",
    ),
    "long number": (JSON, "[" + "9" * 100_000 + "]", "number that is too long"),
}
CASES = [(form, name) for form, (names, *_) in REFUSED.items() for name in names]


@pytest.fixture(scope="module")
def messages(tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("only Linux enforces the cap on memory")
    paths = [tmp_path_factory.mktemp("limit") / name for _, name in CASES]
    for (form, _), path in zip(CASES, paths, strict=True):
        content = REFUSED[form][1]
        with open(path, "w") as file:
            file.truncate(content) if isinstance(content, int) else file.write(content)
    done = subprocess.run([sys.executable, "-c", CAPPED_READER, *paths], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return dict(zip(CASES, map(json.loads, done.stdout.splitlines()), strict=True))


@pytest.mark.parametrize(("form", "name"), CASES)
def test_input_past_a_limit_is_refused(messages, form, name):
    assert f"{name}:" in messages[form, name]
    assert REFUSED[form][2] in messages[form, name]


def test_the_limit_of_nesting_is_exact(save):
    # The file, its list of steps and the step are the first three levels.
    deepest = nested(MAX_DEPTH - 3)
    [step] = load_cases(save("a.yaml", f"catalog: c\nsteps: [{{state: {deepest}}}]")).steps
    assert step.state == json.loads(deepest)
    with pytest.raises(RoutingError, match=f"a.yaml:2: is {DEEP}"):
        load_cases(save("a.yaml", f"catalog: c\nsteps: [{{state: [{deepest}]}}]"))


def test_a_long_line_within_the_limit_is_read(save):
    [step] = load_cases(save("a.yaml", f"catalog: c\nsteps: [{{user: {'a' * 4 * MEGABYTE}}}]")).steps
    assert len(step.user) == 4 * MEGABYTE
