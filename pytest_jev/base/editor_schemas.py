"""JSON Schemas, so that editors complete and check case files and catalogs."""

import os
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Literal

from pytest_jev.base.text import write_text

Kind = Literal["cases", "catalog"]


def with_schema(text: str, kind: Kind, path: Path, cases_dir: Path) -> str:
    """The YAML for `path`, led by a line that points to a copy of its schema in the cases folder."""
    schema = cases_dir / ".schemas" / f"{kind}.json"
    write_text(schema, _shipped(kind))
    return f"# yaml-language-server: $schema={Path(os.path.relpath(schema, path.parent)).as_posix()}\n{text}"


@cache
def _shipped(kind: Kind) -> str:
    return (files("pytest_jev") / "schemas" / f"{kind}.json").read_text("utf-8")
