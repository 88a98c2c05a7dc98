"""Keeps a run from testing an old build of a server.

File times only hint that a build is old. So a hint starts the package's own build, which settles it.
It fails the run only where nothing can be built, and where git does not explain it as a checkout.
"""

import asyncio
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

from pytest_jev.base.errors import NotMeasured
from pytest_jev.base.findings import Finding, finding
from pytest_jev.base.json_values import dig
from pytest_jev.base.redaction import fit_to_show
from pytest_jev.base.validation import ServerCommand
from pytest_jev.catalogs.compiled_code import Build, find_build, read_package
from pytest_jev.catalogs.mcp_client import BUILD_TIMEOUT_S, last_lines, startup_timeout_s
from pytest_jev.catalogs.mcp_server import Server, server_named_by
from pytest_jev.catalogs.server_processes import ServerProcesses

# A checkout writes its files at slightly different times, so closer times do not tell which file is newer.
_SLACK_S = 2.0


def add_build(command: ServerCommand, root: Path) -> ServerCommand:
    """Put the package's build before a command that runs compiled code, so that an edit is tested."""
    build = find_build(server_named_by(command, root))
    if not (build and _has_build_script(build, root)):
        return command
    place = build.project.relative_to(root.absolute()).as_posix()
    prefix = "" if place == "." else f" --prefix {shlex.quote(place)}"
    return ServerCommand(f"npm run build{prefix} && {command}")


def update_builds(servers: Sequence[Server], root: Path) -> Iterator[Finding]:
    """Build what may be older than its sources. Raises NotMeasured for an old build that stays old."""
    for build, server in {find_build(server): server for server in servers}.items():
        if build is None:
            continue
        built_at = max(map(os.path.getmtime, build.list_outputs()), default=0)
        ages = {path: path.stat().st_mtime - built_at for path in build.list_sources()}
        if not any(age > -_SLACK_S for age in ages.values()):
            continue
        if _has_build_script(build, root) and _is_installed(build.project):
            try:
                _run_build(build, server, root)
            except BaseException:
                # What half a build wrote must not pass for a new build in the next run.
                for path in build.list_outputs():
                    os.utime(path, (built_at, built_at))
                raise
            yield finding("server-built", build=_shown(build.output, root))
            continue
        edited = _without_checked_out(build, [path for path, age in ages.items() if age > _SLACK_S])
        if edited and built_at:
            raise NotMeasured(
                f"the MCP server {server.label} would run an old build, since {_shown(edited[0], root)} is "
                f"newer than {_shown(build.output, root)}; {_remedy(build, root)}"
            )


def _has_build_script(build: Build, root: Path) -> bool:
    """A package outside the project may be someone else's, and is never built unasked."""
    is_own = build.is_node and build.project.is_relative_to(root.absolute())
    return is_own and bool(dig(read_package(build.project), "scripts", "build"))


def _is_installed(project: Path) -> bool:
    """Without its compiler, a script such as `rm -rf dist && tsc` would only destroy the build."""
    package = read_package(project)
    needed = [*(dig(package, "dependencies") or ()), *(dig(package, "devDependencies") or ())]
    folders = [folder / "node_modules" for folder in (project, *project.parents)]
    return bool(shutil.which("npm")) and all(
        any(os.path.exists(folder / str(name)) for folder in folders) for name in needed
    )


def _remedy(build: Build, root: Path) -> str:
    if _has_build_script(build, root):
        return "run `npm install`, and the tests will build it"
    example = "npx tsc" if build.is_node else "make"
    return f'build it, or put the build before its command, as in {{command = "{example} && ..."}}'


def _run_build(build: Build, server: Server, root: Path) -> None:
    timeout_s = startup_timeout_s(BUILD_TIMEOUT_S)

    async def run(log: TextIO) -> int:
        process = await asyncio.create_subprocess_exec(
            *(shutil.which("npm") or "npm", "run", "--silent", "--no-update-notifier", "build"),
            cwd=build.project,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            return await asyncio.wait_for(process.wait(), timeout_s)
        except TimeoutError:
            process.kill()
            await process.wait()
            raise

    with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
        try:
            with ServerProcesses() as processes:
                if processes.run(run(log)) == 0:
                    return
            cause = "failed; fix the build"
        except TimeoutError:
            cause = f"did not end in {timeout_s:g} s; run it yourself, or set MCP_TIMEOUT, in milliseconds"
        # The build has the whole environment, as a typed command does, so all its secrets are removed.
        written = "".join(f"\n  {line}" for line in last_lines(Server(command=("npm",)), log))
    raise NotMeasured(
        f"{_shown(build.output, root)} may be older than the sources of the MCP server {server.label}, and "
        f"`npm run build` {cause}{written and '. It wrote:'}{written}"
    )


def _without_checked_out(build: Build, newer: list[Path]) -> list[Path]:
    """Where the build is committed, drop the sources that are as they were in its last commit."""
    if not newer or not _ask_git(build, "ls-files", "-z", "--", str(build.output)):
        return newer
    commit = _ask_git(build, "log", "-1", "-z", "--format=%H", "--", str(build.output))
    if not commit:
        return newer
    names = _ask_git(build, "diff", "--name-only", "--relative", "-z", commit[0], "--")
    names += _ask_git(build, "ls-files", "--others", "--exclude-standard", "-z")
    changed = {build.project / name for name in names}
    return [path for path in newer if path in changed] if changed.isdisjoint(build.list_outputs()) else newer


def _ask_git(build: Build, *arguments: str) -> list[str]:
    try:
        done = subprocess.run(["git", *arguments], cwd=build.project, capture_output=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return []
    return [os.fsdecode(each) for each in done.stdout.split(b"\0") if each]


def _shown(path: Path, root: Path) -> str:
    return fit_to_show(Path(os.path.relpath(path, root)).as_posix()) + "/" * path.is_dir()
