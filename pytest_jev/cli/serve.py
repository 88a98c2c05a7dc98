"""jev-routing serve"""

import argparse
import ipaddress
import os
from contextlib import suppress

from pytest_jev.base.errors import InputError
from pytest_jev.cli.output import say, warn
from pytest_jev.production.served_router import Served
from pytest_jev.production.server import OPENROUTER_ROUTE, TYPESAFE_ROUTE, DecisionsServer
from pytest_jev.settings.load import load_settings
from pytest_jev.settings.targets import target_of
from pytest_jev.suite.named_catalogs import named_catalogs
from pytest_jev.suite.router_building import Routers

_LAST_PORT = 65535


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--router", metavar="NAME", help="in place of the settings' router")
    parser.add_argument("--host", default="127.0.0.1", help="default 127.0.0.1; beyond loopback, add a key")
    parser.add_argument("--port", type=_port, default=8787, help="default 8787; 0 takes any free one")
    parser.add_argument("--key-env", metavar="NAME", help="the variable with the key that clients must send")


def run(args: argparse.Namespace) -> int:
    key = _key(args.key_env, args.host)
    target = target_of(load_settings(), args.router)
    served = Served(
        target.router,
        Routers(target).whole(),
        {tool.name: tool for catalog in named_catalogs(target.settings).values() for tool in catalog},
        target.tables[0].no_tool_option(),
    )
    try:
        server = DecisionsServer(served, args.host, args.port, key, warn)
    except (OSError, TypeError) as error:
        raise InputError(
            f"cannot listen on {args.host}, port {args.port} ({error}); choose another --host or --port"
        ) from error
    with suppress(KeyboardInterrupt):
        say(f"Serving the router {target.router!r}. Stop with Ctrl-C.")
        say(f"  POST {server.url}{TYPESAFE_ROUTE}\n  POST {server.url}{OPENROUTER_ROUTE}")
        server.serve()
    return 0


def _key(variable: str | None, host: str) -> str | None:
    if variable is None:
        if not _is_loopback(host):
            raise InputError(f"other machines could use the router at {host!r}; add --key-env NAME")
        return None
    key = os.environ.get(variable, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        # The argument is not echoed: it may be the key itself.
        raise InputError("--key-env should name an environment variable that holds a key, in ASCII")
    return key


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _port(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 6 and int(text) <= _LAST_PORT):
        raise argparse.ArgumentTypeError(f"{text!r} should be a whole number from 0 to {_LAST_PORT}")
    return int(text)
