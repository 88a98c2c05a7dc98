"""An edit to a compiled server's source is built, or fails the run. A checkout's times fail nothing."""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
from findings import found
from installed_modules import as_a_process
from mcp_servers import LISTING_SERVER

from pytest_jev import load_catalog
from pytest_jev.base.errors import NotMeasured
from pytest_jev.base.validation import ServerCommand
from pytest_jev.catalogs.compiled_code import find_build
from pytest_jev.catalogs.mcp_server import server_named_by
from pytest_jev.cli.main import main
from pytest_jev.settings.load import load_settings
from pytest_jev.suite.named_catalogs import find_catalog

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="npm's stand-in is a shell script")

START = [sys.executable, "-S", "dist/index.js"]
EDITED = LISTING_SERVER.replace('"description": text', '"description": "Edited."')
BUILDS = {"scripts": {"build": "tsc"}, "devDependencies": {"typescript": "5"}}
NPM = "#!/bin/sh\nprintf x >> builds && mkdir -p dist && cp src/index.ts dist/index.js\n"


@pytest.fixture(autouse=True)
def package(save, monkeypatch):
    """A package that was built a minute ago. Its "TypeScript" is Python, and its compiler copies."""
    save("jev-routing.toml", f"catalogs.tools.command = {json.dumps(shlex.join(START))}")
    save("tools.json", '{"refund": "Give money back."}')
    save("package.json", json.dumps(BUILDS))
    save("node_modules/typescript/index.ts", "")
    save("bin/npm", NPM).chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}{os.pathsep}{os.environ['PATH']}")
    age(save("src/index.ts", LISTING_SERVER), 120)
    age(save("dist/index.js", LISTING_SERVER), 60)


def age(path, seconds):
    os.utime(path, (time.time() - seconds,) * 2)


def listed():
    return find_catalog(load_settings(), "tools")


def commit():
    for words in ("init -q", "add src dist", "commit -qm work"):
        settings = ("-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "commit.gpgsign=false")
        subprocess.run(["git", *settings, *words.split()], check=True)


def test_an_edit_that_was_not_built_is_not_green(save, capsys):
    def command(*arguments):
        with as_a_process(Path.cwd()):
            return main(arguments), "".join(capsys.readouterr())

    save("cases/run.yaml", "catalog: tools\ncases: [{user: Give my money back, expect: refund}]")
    assert command("check", "--record", "--accept")[0] == 0 and not Path("builds").exists()
    save("src/index.ts", EDITED)
    shutil.move("node_modules", ".modules")
    status, output = command("check")
    assert status and "NOT MEASURED" in output and "src/index.ts is newer than dist/" in output
    assert "npm install" in output and not Path("builds").exists()
    shutil.move(".modules", "node_modules")
    status, output = command("check")
    assert status == 1 and "Edited." in output and found(output, "server-built")


def test_the_servers_of_a_mcp_json_are_built_once(save):
    entry = {"command": START[0], "args": START[1:]}
    save(".mcp.json", json.dumps({"mcpServers": {"a": entry, "b": entry}}))
    save("jev-routing.toml", 'catalogs.tools = ".mcp.json"')
    save("src/index.ts", EDITED)
    assert {tool.description for tool in listed()} == {"Edited."} and Path("builds").read_text() == "x"


@pytest.mark.parametrize("is_committed", [True, False])
def test_a_fresh_clone_is_built_whatever_its_times_say(save, is_committed):
    age(save("src/index.ts", EDITED), 61)
    if not is_committed:
        shutil.rmtree("dist")
    assert listed()["refund"].description == "Edited."


@pytest.mark.parametrize(
    "name", ["src/index.test.ts", "tests/a.ts", "vite.config.ts", "README.md", "src/.a.swp"]
)
def test_a_file_that_is_not_compiled_starts_no_build(save, name):
    save(name, "")
    assert not listed().findings and not Path("builds").exists()


@pytest.mark.parametrize("name", ["src/tools/refund.md", "server/tools.mts", "index.ts"])
def test_without_a_build_script_a_newer_source_is_not_measured(save, name):
    save("package.json", "{}")
    save(name, "")
    with pytest.raises(NotMeasured, match=f"{name} is newer than dist/; build it"):
        listed()
    age("dist/index.js", 0)
    assert listed().names == ("refund",)


def test_a_committed_build_is_old_only_if_its_source_has_changed(save):
    shutil.rmtree("node_modules")
    commit()
    # As after a slow clone, or a visit to another branch.
    age("src/index.ts", 0)
    assert listed().names == ("refund",)
    save("src/index.ts", EDITED)
    with pytest.raises(NotMeasured, match="old build"):
        listed()
    commit()
    with pytest.raises(NotMeasured, match="old build"):
        listed()


def test_a_build_of_an_edit_that_was_undone_is_old(save):
    shutil.rmtree("node_modules")
    commit()
    age(save("dist/index.js", EDITED), 60)
    age("src/index.ts", 0)
    with pytest.raises(NotMeasured, match="old build"):
        listed()


@pytest.mark.parametrize(
    ("script", "said"),
    [
        ("echo error TS2304 $NPM_TOKEN; exit 2", "failed.*\n  error TS2304"),
        ("sleep 60", "did not end in 1 s"),
    ],
)
def test_a_build_that_fails_is_not_measured(save, monkeypatch, script, said):
    monkeypatch.setenv("MCP_TIMEOUT", "1000" if "sleep" in script else "")
    monkeypatch.setenv("NPM_TOKEN", "s3cr3t-0123456789")
    save("bin/npm", f"#!/bin/sh\n{script}\n")
    save("src/index.ts", EDITED)
    with pytest.raises(NotMeasured, match=said) as raised:
        listed()
    assert "s3cr3t" not in str(raised.value)


def test_half_a_build_fails_the_next_run_too(save):
    save("bin/npm", "#!/bin/sh\ntouch dist/helper.js; exit 1\n")
    age(save("src/index.ts", EDITED), 30)
    for _ in range(2):
        with pytest.raises(NotMeasured, match="fix the build"):
            listed()


def test_production_builds_nothing(save):
    save("src/index.ts", EDITED)
    assert load_catalog("tools")["refund"].description == "Give money back." and not Path("builds").exists()


def test_a_package_outside_the_project_is_not_built(save, monkeypatch):
    save("src/index.ts", EDITED)
    save("routing/jev-routing.toml", 'catalogs.tools.command = "node ../dist/index.js"')
    monkeypatch.chdir("routing")
    with pytest.raises(NotMeasured, match=r"\.\./src/index\.ts is newer"):
        listed()


@pytest.mark.parametrize(
    ("command", "files", "output"),
    [
        ("PORT=1 node --no-warnings ./dist/cli/main.mjs --stdio", {}, "dist"),
        ("npm start", {"package.json": '{"scripts": {"start": "node dist/index.js"}}'}, "dist"),
        ("node .", {"package.json": '{"main": "dist/index.js"}'}, "dist"),
        ("node bin/cli.js", {"bin/cli.js": 'import "../dist/index.js";'}, "dist"),
        ("cd api && node build/index.js", {"api/package.json": "{}"}, "api/build"),
        ("node js/index.js", {"tsconfig.json": '{"compilerOptions": {"outDir": "./js"}} // c'}, "js"),
        ("node src/index.js", {}, "src"),
        ("java -jar target/shop.jar", {"pom.xml": "", "target/shop.jar": ""}, "target/shop.jar"),
        ("target/debug/shop", {"Cargo.toml": "", "target/debug/shop": ""}, "target/debug/shop"),
        ("./shop", {"go.mod": "module a/shop\n", "shop": "\nmod\ta/shop\t(devel)"}, "shop"),
        ("./other", {"go.mod": "module a/shop\n", "other": "\nmod\ta/other\t(devel)"}, None),
        ("make && node dist/index.js", {}, None),
        ("npm start", {"package.json": '{"scripts": {"prestart": "tsc", "start": "node dist/a.js"}}'}, None),
        ("npx tsx src/index.ts dist/index.js", {}, None),
        ("node server.mjs", {"server.mjs": 'import "./tools.mjs";'}, None),
        ("node node_modules/other/dist/index.js", {}, None),
    ],
)
def test_which_compiled_code_a_command_runs(save, command, files, output):
    for name, text in files.items():
        save(name, text)
    build = find_build(server_named_by(ServerCommand(command), Path.cwd()))
    assert (build and build.output) == (output and Path.cwd() / output)
