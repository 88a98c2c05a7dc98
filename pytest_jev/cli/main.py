"""Picks the subcommand, and turns errors into messages and exit statuses."""

import argparse
import importlib
import io
import keyword
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from pytest_jev.base.errors import NotMeasured, RoutingError
from pytest_jev.cli.output import warn

_COMMANDS_BY_JOB = {
    "Build and run a suite": {
        "init": "add settings for your tools and models, or a small sample suite",
        "check": "run the suite and give the verdict, as `pytest -m routing` does",
        "import": "turn logs or labelled tables into case files",
        "catalog": "save the tool list of MCP servers or skills, or compare two lists",
        "synth": "draft cases for tools that have none",
        "split": "divide the steps into a half to tune on and a half to check on",
    },
    "Review a run": {
        "explain": "show one step's request and answer, and why it is right or wrong",
        "report": "render saved results as Markdown or HTML",
        "compare": "compare saved results step by step",
        "relabel": "correct the tools that steps expect, from a CSV file",
    },
    "Reword your tools": {
        "try": "test new tool descriptions against today's, without changing any file",
        "improve": "propose better tool descriptions, and test them on held-out steps",
    },
    "Keep recordings fresh": {
        "status": "show which recordings are stale, why, and what re-recording costs",
        "prune": "drop recordings that no step uses",
        "costs": "show what recording has cost",
    },
    "Run a router in production (testing needs none of these)": {
        "serve": "serve a router over HTTP; a planner adds a time-out and a fallback",
        "shadow": "see whether a model picks the same tool from a router's short list",
        "ab": "run tasks live, with and without a router, and compare them",
        "probe": "count the picks that change when the tools are shuffled or added to",
        "power": "work out how many steps or runs a comparison needs",
    },
}
_COMMANDS = {name: job for commands in _COMMANDS_BY_JOB.values() for name, job in commands.items()}
_BAD_INPUT, _NOT_MEASURED, _INTERRUPTED = 2, 3, 130


class _StoreOnce(argparse.Action):
    """Refuses a repeated option, where argparse would drop the earlier value unread."""

    _earlier: object = None

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, values: Any, _: Any = None
    ) -> None:
        if self._earlier not in (None, values):
            message = "is given twice, and takes one value; keep one, or run the command once for each"
            raise argparse.ArgumentError(self, message)
        self._earlier = values
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    """A parser whose options refuse a second value. Subcommands' parsers are of this class too."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        for action in (None, "store"):
            self.register("action", action, _StoreOnce)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = _Parser(
        prog="jev-routing",
        description=_overview(),
        epilog="Exit status: 0 fine, 1 the check found something, 2 bad input, 3 could not measure.\n"
        "`check` exits as pytest does: 1 failed or not measured, 2 bad input, 4 bad settings.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    commands = parser.add_subparsers(
        required=True, metavar="COMMAND", help="one of the above; each has its own --help"
    )
    try:
        for name, job in _COMMANDS.items():
            command = commands.add_parser(name, description=job[0].upper() + job[1:] + ".")
            if arguments[:1] == [name]:
                module = _import_command(name)
                module.add_arguments(command)
                command.set_defaults(run_command=module.run)
        args = parser.parse_args(arguments)
        return int(args.run_command(args))
    except (RoutingError, OSError) as error:
        warn(f"error: {error}")
        if isinstance(error, NotMeasured):
            return _NOT_MEASURED
        return _BAD_INPUT
    except KeyboardInterrupt:
        warn("interrupted")
        return _INTERRUPTED


def _overview() -> str:
    lines = ["Test which tools a model picks. Start with `init`, and run the tests with `check`."]
    for heading, commands in _COMMANDS_BY_JOB.items():
        lines += ["", f"{heading}:", *(f"  {name:<9}{job}" for name, job in commands.items())]
    return "\n".join(lines)


def _import_command(command: str) -> ModuleType:
    """Import a command's module. Only the command that runs is imported."""
    if keyword.iskeyword(command):
        command += "_"
    return importlib.import_module(f"pytest_jev.cli.{command}")
