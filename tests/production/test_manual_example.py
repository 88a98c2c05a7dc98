"""The manual's first production example outlasts a router that hangs or fails."""

import re
import threading
from pathlib import Path

import pytest
from support import Service

PAGE = Path(__file__).parents[2] / "docs/production/run-a-router.md"
TOOLS = "tools: [{name: fix_code, description: Fix totals that are a cent short}, {name: send_email}]"


@pytest.mark.parametrize("fault", ["hangs", "fails"])
def test_the_fallback_answers(tmp_path, monkeypatch, fault):
    is_over = threading.Event()

    def answer(body):
        if fault == "hangs":
            is_over.wait()
        return 500, {}

    monkeypatch.chdir(tmp_path)
    Path("cases/catalogs").mkdir(parents=True)
    Path("cases/catalogs/dev.yaml").write_text(TOOLS)
    names = {}
    with Service(answer) as service:
        router = f'routers.m = {{kind = "decisions", url = "{service.url}", model = "m"}}'
        Path("pyproject.toml").write_text(f'[tool.jev-routing]\nrouter = "m"\n{router}')
        try:
            exec(re.findall(r"```python\n(.*?)```", PAGE.read_text(), re.S)[0], names)
        finally:
            is_over.set()
    assert names["decision"].choice == "fix_code"
    assert "fallback" in " ".join(names["decision"].notes)
