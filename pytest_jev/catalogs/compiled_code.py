"""Finds the compiled code that a server's command runs, and the sources that it is built from."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pytest_jev.base.errors import RoutingError
from pytest_jev.base.json_values import dig
from pytest_jev.base.text import MAX_SETTINGS_BYTES, parse_json, read_text
from pytest_jev.catalogs.mcp_server import Server, command_words, without_assignments

_JAVASCRIPT = (".js", ".mjs", ".cjs")
_TYPESCRIPT = (".ts", ".mts", ".cts", ".tsx")
_BUILD_FOLDERS = ("dist", "build", "out", "lib")
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "bun")
# Any other step before `&&` is taken for the build.
_SHELL_SETUP = ("cd", "export", "set", "source", ".")
# A project's file, the folder that its compiler writes to, and its sources.
_OTHER_PROJECTS = (
    ("Cargo.toml", "target", (".rs",)),
    ("pom.xml", "target", (".java", ".kt")),
    ("build.gradle*", "build", (".java", ".kt")),
    ("*.csproj", "bin", (".cs",)),
)
_SKIPPED_FOLDERS = re.compile(r"\..*|node_modules|target|obj|(__)?tests?(__)?|e2e|examples?|venv")
_NOT_BUILT = re.compile(r"^\.|[._](test|spec)\.|\.(d|config)\.[cm]?ts$|~$")
_RELATIVE_IMPORT = re.compile(r"""\b(?:from|import|require)\s*\(?\s*["'](\.\.?/[^"'\n]+)["']""")
_OUT_DIR = re.compile(r'"outDir"\s*:\s*"([^"]+)"')


class Build(NamedTuple):
    project: Path
    # A folder of JavaScript, or one file of any other language.
    output: Path
    source_suffixes: tuple[str, ...]

    @property
    def is_node(self) -> bool:
        return self.source_suffixes == _TYPESCRIPT

    def list_outputs(self) -> list[Path]:
        if self.is_node:
            return [path for path in _walk(self.output) if path.suffix in _JAVASCRIPT]
        return [self.output]

    def list_sources(self) -> list[Path]:
        """A bundler also takes descriptions from JavaScript, JSON and Markdown, so all of src/ counts."""
        bundled = self.project / "src"
        has_bundled = self.is_node and not self.output.is_relative_to(bundled) and self.output != self.project
        return [
            path
            for path in _walk(self.project)
            if (path.suffix in self.source_suffixes or (has_bundled and path.is_relative_to(bundled)))
            and not _NOT_BUILT.search(path.name)
        ]


def find_build(server: Server) -> Build | None:
    """None if the server runs from its sources or from an installed package, or if its command builds it."""
    if server.cwd is None:
        return None
    for path in _list_started_files(server.command, server.cwd.absolute()):
        if "node_modules" in path.parts:
            continue
        # A launcher, such as bin/cli.js, only imports the build.
        build = next(filter(None, map(_find_node_build, [path, *_list_imports(path)])), None)
        build = build or _find_other_build(path)
        if build:
            return build
    return None


def read_package(folder: Path) -> Any:
    """The folder's package.json, or None. Node itself reports one that is broken."""
    path = folder / "package.json"
    with suppress(RoutingError):
        return parse_json(read_text(path, MAX_SETTINGS_BYTES), path)
    return None


def _list_started_files(command: Sequence[str], folder: Path, is_script: bool = False) -> Iterator[Path]:
    """Follow `cd`, `npm start` and `node .` to the files that a command may run."""
    words = list(command)
    while "&&" in words:
        step, words = words[: words.index("&&")], words[words.index("&&") + 1 :]
        if not step or step[0] not in _SHELL_SETUP:
            return
        if step[0] == "cd":
            folder /= step[-1]
    words = without_assignments(words)
    if words and Path(words[0]).stem in _PACKAGE_MANAGERS and not is_script:
        if "--prefix" in words[:-1]:
            folder /= words[words.index("--prefix") + 1]
        scripts = dig(read_package(folder), "scripts")
        name = next((word for word in words[1:] if isinstance(dig(scripts, word), str)), None)
        if name and f"pre{name}" not in scripts:
            yield from _list_started_files(command_words(scripts[name], is_windows=False), folder, True)
        if name:
            return
    for at, word in enumerate(words):
        path = Path(os.path.normpath(folder / word))
        if path.suffix in (*_TYPESCRIPT, ".py"):
            return
        if at and Path(words[at - 1]).stem == "node" and os.path.isdir(path):
            path = Path(os.path.normpath(path / str(dig(read_package(path), "main") or "index.js")))
        yield path


def _list_imports(path: Path) -> list[Path]:
    if path.suffix not in _JAVASCRIPT:
        return []
    imports = (Path(os.path.normpath(path.parent / each)) for each in _RELATIVE_IMPORT.findall(_read(path)))
    return [each if each.suffix else each / "index.js" for each in imports]


def _find_node_build(path: Path) -> Build | None:
    if path.suffix not in _JAVASCRIPT or "node_modules" in path.parts:
        return None
    # A build may hold a package.json of its own, so the search goes on past one that has no sources.
    for project in path.parents:
        if not any(os.path.isfile(project / name) for name in ("package.json", "tsconfig.json")):
            continue
        if any(os.path.isfile(path.with_suffix(suffix)) for suffix in _TYPESCRIPT):
            return Build(project, path.parent, _TYPESCRIPT)
        for name in (*_OUT_DIR.findall(_read(project / "tsconfig.json")), *_BUILD_FOLDERS):
            if path.is_relative_to(project / name):
                return Build(project, project / name, _TYPESCRIPT)
    return None


def _find_other_build(path: Path) -> Build | None:
    if not os.path.isfile(path):
        return None
    for project in path.parents:
        for pattern, folder, suffixes in _OTHER_PROJECTS:
            if path.is_relative_to(project / folder) and any(project.glob(pattern)):
                return Build(project, path, suffixes)
        # Go writes its programs anywhere, and names their module in them.
        module = re.search(r"^module\s+(\S+)", _read(project / "go.mod"), re.MULTILINE)
        if module and f"\nmod\t{module[1]}\t".encode() in path.read_bytes():
            return Build(project, path, (".go",))
    return None


def _read(path: Path) -> str:
    with suppress(RoutingError):
        return read_text(path, MAX_SETTINGS_BYTES) if os.path.isfile(path) else ""
    return ""


def _walk(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not _SKIPPED_FOLDERS.fullmatch(name))
        yield from filter(os.path.isfile, (Path(parent, name) for name in sorted(names)))
