from pathlib import Path

import pytest


@pytest.fixture
def save(tmp_path, monkeypatch):
    """Writes a file, byte for byte, into an empty working folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def save(name, content):
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
