"""The table of log formats. A new format is one file in this folder and one row here."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from pytest_jev.importers.formats import (
    adk,
    atif,
    bfcl,
    chat_logs,
    claude_code,
    codex,
    cursor,
    events,
    gemini_cli,
    graders,
    promptfoo,
    spans,
    table_rows,
    triggers,
    wrapped,
)
from pytest_jev.importers.reading import Logged, Reading
from pytest_jev.importers.records import Record


class Format(NamedTuple):
    # Whether one record of a file shows it to be of this format.
    matches: Callable[[dict[str, Any]], bool] | None
    # The runs in the records of all its files.
    read: Callable[[Iterable[Record], Reading], Iterator[Logged]]
    # A weaker sign, asked only when no format matches: whether something deep in the record is of it.
    holds: Callable[[dict[str, Any]], bool] | None = None


# By the name that --format takes. The first that matches wins, so the most particular come first.
FORMATS = {
    "adk": Format(adk.is_adk, adk.read_adk),
    "atif": Format(atif.is_atif, atif.read_atif),
    "bfcl": Format(bfcl.is_bfcl, bfcl.read_bfcl),
    "claude-code": Format(claude_code.is_claude_code, claude_code.read_claude_code),
    "codex": Format(codex.is_codex, codex.read_codex),
    "cursor": Format(cursor.is_cursor, cursor.read_cursor),
    "gemini-cli": Format(gemini_cli.is_gemini_cli, gemini_cli.read_gemini_cli),
    "promptfoo": Format(promptfoo.is_promptfoo, promptfoo.read_promptfoo),
    "graders": Format(graders.is_graded, graders.read_graded, graders.holds_graded),
    "triggers": Format(triggers.is_trigger, triggers.read_triggers, triggers.holds_triggers),
    "table": Format(table_rows.is_table, table_rows.read_tables, table_rows.holds_rows),
    "spans": Format(spans.has_spans, spans.read_spans),
    "events": Format(events.is_event, events.read_events),
    "chat": Format(chat_logs.is_chat, chat_logs.read_chats),
    "wrapped": Format(None, wrapped.read_wrapped, wrapped.holds_messages),
}
TEST_SETS = ("promptfoo", "graders", "triggers", "table")
