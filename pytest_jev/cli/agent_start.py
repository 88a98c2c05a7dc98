"""Makes the agent itself the router of a project that is given one and has no router yet."""

from pathlib import Path

from pytest_jev.base.agent_setup import real_now
from pytest_jev.base.text import read_text
from pytest_jev.cli.output import say
from pytest_jev.settings.editing import save_settings, with_keys
from pytest_jev.settings.load import Settings, settings_at
from pytest_jev.settings.pyproject import parse_settings


def lacks_router(settings: Settings) -> bool:
    """Whether no router is set. A suite that has recordings keeps the default router that made them."""
    text = read_text(settings.file.path) if settings.file.path.exists() else ""
    return "router" not in parse_settings(text, settings.file) and not settings.cassettes_dir.exists()


def choose_agent_router(root: Path) -> None:
    """Set `router` and `now`, where the settings lack a router."""
    settings = settings_at(root)
    if not lacks_router(settings):
        return
    keys: dict[str, object] = {"router": "agent"}
    if settings.now is None:
        keys["now"] = real_now().replace(minute=0, second=0, microsecond=0)
    save_settings(root, with_keys(root, keys))
    say(f'set router = "agent" in {settings.file.name}, so the tests send your agent\'s own requests')
    if "now" in keys:
        say("set `now`, what your agent's clock says in tests; for old logs, change it to their date")
