"""The 40-run protocol against the tests' scripted services. It shows the report, and measures no real model.

Arguments are passed on to `jev-routing ab`.
"""

import contextlib
import sys
import tempfile
import time
from pathlib import Path

TESTS = Path(__file__).resolve().parents[1] / "tests"
sys.path.append(str(TESTS))

from scripted_chat import ScriptedChat, ScriptedRouter  # noqa: E402
from support import Service  # noqa: E402

from pytest_jev.cli.main import main  # noqa: E402

SECONDS_AN_ANSWER = 0.1
SETTINGS = """
[tool.jev-routing]
router = "scripted"
routers.scripted = {{kind = "decisions", url = "{router}", model = "scripted"}}
routers.plain = {{kind = "chat", url = "{chat}", model = "no-cache"}}
routers.cached = {{kind = "chat", url = "{chat}", model = "prefix-cache"}}
"""

if __name__ == "__main__":
    script = ScriptedChat(caching=["prefix-cache"])
    with (
        Service(lambda body: time.sleep(SECONDS_AN_ANSWER) or script(body)) as chat,
        Service(ScriptedRouter(script)) as router,
        tempfile.TemporaryDirectory() as folder,
        contextlib.chdir(folder),
    ):
        Path("pyproject.toml").write_text(SETTINGS.format(chat=chat.url, router=router.url))
        status = main(["ab", "--chat", "plain", "cached", "--out", "out", *sys.argv[1:]])
    print(f"The chat service's own books: ${sum(entry['usd'] for entry in script.books.values()):.6f}")
    sys.exit(status)
