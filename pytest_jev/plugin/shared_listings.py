"""Under pytest-xdist, the controller asks each MCP server once and hands its tools to the workers."""

import pickle
from typing import Any

import pytest

from pytest_jev.settings.load import Settings
from pytest_jev.suite.named_catalogs import list_all_servers

_KEY = "routing_server_listings"


def share_server_listings(config: pytest.Config, settings: Settings) -> None:
    worker_input = getattr(config, "workerinput", None)
    if worker_input is None:
        config.pluginmanager.register(_Controller(settings))
    elif _KEY in worker_input:
        settings.server_listings.update(pickle.loads(worker_input[_KEY]))


class _Controller:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        list_all_servers(self._settings)
        node.workerinput[_KEY] = pickle.dumps(self._settings.server_listings)
