"""Picks the subcommand, and turns errors into messages and exit statuses."""

import argparse
import importlib
import io
import keyword
import sys
from collections.abc import Sequence

from pytest_jev.cli.output import warn
from pytest_jev.errors import NotMeasured, RoutingError

_COMMANDS = {
    "init": "add settings and a small working suite to this project",
    "import": "turn logs or labelled tables into case files",
    "status": "show which recordings are stale, why, and what re-recording costs",
    "prune": "drop recordings that no step uses",
    "catalog": "pull a catalog from MCP servers or skills, or compare two",
    "compare": "compare saved results step by step",
    "report": "render saved results as Markdown or HTML",
    "explain": "show how one step was routed and scored",
    "split": "freeze the tune and validation halves",
    "power": "work out how many steps or runs a question needs",
    "costs": "show what recording has cost",
    "probe": "measure how many picks harmless changes flip",
    "synth": "draft cases for tools that have none",
    "serve": "put a router behind the Decisions API",
    "shadow": "compare a chat model's picks with the catalog and with the menu",
    "ab": "run tasks live with the router on and off",
}
_BAD_INPUT, _NOT_MEASURED, _INTERRUPTED = 2, 3, 130


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(
        prog="jev-routing",
        description="Build and maintain a routing suite. Run the suite itself with: pytest -m routing",
        epilog="Exit status: 0 fine, 1 the check found something, 2 bad input, 3 could not measure.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    try:
        for name, job in _COMMANDS.items():
            command = commands.add_parser(name, help=job, description=job[0].upper() + job[1:] + ".")
            if arguments[:1] == [name]:
                module = importlib.import_module(f"pytest_jev.cli.{name}{'_' * keyword.iskeyword(name)}")
                module.add_arguments(command)
                command.set_defaults(run_command=module.run)
        args = parser.parse_args(arguments)
        return int(args.run_command(args))
    except (RoutingError, OSError) as error:
        warn(f"error: {error}")
        return _NOT_MEASURED if isinstance(error, NotMeasured) else _BAD_INPUT
    except KeyboardInterrupt:
        warn("interrupted")
        return _INTERRUPTED
