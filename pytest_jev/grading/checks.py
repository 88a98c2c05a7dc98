"""Holds one attempt's calls against all that its step asserts, and says in one line why it is a miss."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pytest_jev.base.run import Call, Expectation
from pytest_jev.base.tools import NO_TOOL, names_tool
from pytest_jev.base.words import listed
from pytest_jev.grading.answer import Answer, Checks, calls_of, turns_of
from pytest_jev.grading.arguments import fault_in, shown
from pytest_jev.grading.equivalence import Predicate
from pytest_jev.grading.outcomes import STRICT
from pytest_jev.grading.turns import (
    MOST_LOOKUP_TURNS,
    count_expected_turns,
    forbidden_calls,
    forbidding_entry,
    has_too_many_lookups,
    matching,
    matching_in_order,
    meets_by_name,
)

_MOST_NAMED = 5


@dataclass(frozen=True)
class Attempt:
    """An answer that is no fallback. `serves` has the options that are right by name."""

    answer: Answer
    checks: Checks
    serves: Mapping[str, str]
    rules: Sequence[Predicate]

    @cached_property
    def all_turns(self) -> list[tuple[Call, ...]]:
        return turns_of(self.answer)

    @cached_property
    def turns(self) -> list[tuple[Call, ...]]:
        """Without the later ones, which only `forbid` and `only` judge."""
        if not self.checks.watches_later_calls:
            return self.all_turns
        return self.all_turns[: count_expected_turns(self.all_turns, self.checks)]

    @cached_property
    def calls(self) -> list[Call]:
        """Lookups apart. The first is the pick."""
        return [call for turn in self.turns for call in turn if call.tool not in self.checks.lookups]

    @property
    def pick(self) -> str:
        if self.calls:
            return self.calls[0].tool
        if self.turns[-1]:
            # It never got past its lookups.
            return self.turns[-1][0].tool
        return NO_TOOL

    @property
    def miss(self) -> str | None:
        return next(self._misses(), None)

    @property
    def forbidden(self) -> bool | None:
        """None where no entry could be checked."""
        if not any(self.answer.gives_arguments or not entry.checks_arguments for entry in self.checks.forbid):
            return None
        return self._forbidden_call is not None

    @property
    def args_hit(self) -> bool | None:
        """None unless a tool whose arguments are checked was called with some."""
        verdicts = []
        if self._pick_entries and self.calls[0].args is not None:
            verdicts.append(self._pick_fault is None)
        for tools in {entry.tools for entry in self.checks.expect_all if entry.checks_arguments}:
            calls = [call for call in self.calls if call.tool in tools and call.args is not None]
            entries = [entry for entry in self.checks.expect_all if entry.tools == tools]
            if calls:
                verdicts.append(len(matching(calls, entries, meets_by_name)) == min(len(calls), len(entries)))
        if not verdicts:
            return None
        return all(verdicts)

    @property
    def unchecked(self) -> int:
        """The checks of arguments that a router that gives none was let off."""
        if self.answer.gives_arguments:
            return 0
        called = [call.tool for turn in self.turns for call in turn]
        entries = [
            entry for entry in (*self.checks.expect_all, *self.checks.forbid) if entry.checks_arguments
        ]
        others = sum(any(names_tool(entry.tool, tool) for tool in called) for entry in entries)
        return others + bool(self._pick_entries)

    def _misses(self) -> Iterator[str]:
        checks = self.checks
        if self._forbidden_call:
            call, entry = self._forbidden_call, forbidding_entry(self._forbidden_call, checks)
            how = f" with {shown(call.args)}" if entry and entry.checks_arguments else ""
            yield f"called {call.tool}{how}, which is forbidden"
        if has_too_many_lookups(self.turns, checks):
            yield f"{self._looked_up()}, and went on past the {MOST_LOOKUP_TURNS} turns that lookups may take"
        if checks.judges_pick and self.pick not in self.serves:
            yield self._wrong_pick()
        if self._pick_fault:
            yield f"{self.pick} was called {self._pick_fault}"
        yield from self._unmet_entries()
        if checks.only:
            yield from (f"also called {call.tool}, and the step has `only`" for call in self._extra_calls())

    @cached_property
    def _forbidden_call(self) -> Call | None:
        return next(iter(forbidden_calls(calls_of(self.answer), self.checks)), None)

    @cached_property
    def _pick_entries(self) -> list[Expectation]:
        """Those of `expect` for the picked tool, unless one of them takes any arguments."""
        entries = [entry for entry in self.checks.expect if self.calls and entry.tool == self.pick]
        if all(entry.checks_arguments for entry in entries):
            return entries
        return []

    @cached_property
    def _pick_fault(self) -> str | None:
        entries = self._pick_entries
        if not entries or any(meets_by_name(self.calls[0], entry) for entry in entries):
            return None
        return fault_in(self.calls[0], entries[0])

    def _wrong_pick(self) -> str:
        wanted = " or ".join(name for name, rule in self.serves.items() if rule == STRICT)
        looked_up = self._looked_up()
        if not looked_up:
            return f"picked {self.pick}, expected {wanted}"
        if self.calls:
            return f"{looked_up}, then picked {self.pick}, expected {wanted}"
        if self.turns[-1]:
            return f"{looked_up}, and was not asked again"
        return f"{looked_up}, then answered in words"

    def _looked_up(self) -> str:
        tools = {call.tool: None for turn in self.turns for call in turn if call.tool in self.checks.lookups}
        if not tools:
            return ""
        return f"looked up {listed(list(tools), _MOST_NAMED)}"

    def _meets(self, call: Call, entry: Expectation) -> bool:
        if call.tool in entry.tools:
            return meets_by_name(call, entry)
        return any(rule(call.tool, Call(entry.tool, entry.args)) for rule in self.rules)

    @cached_property
    def _holders(self) -> dict[int, int]:
        return matching(self.calls, self.checks.expect_all, self._meets)

    def _unmet_entries(self) -> Iterator[str]:
        entries = self.checks.expect_all
        did = " then ".join(call.tool for call in self.calls[:_MOST_NAMED])
        spare = [call for at, call in enumerate(self.calls) if at not in self._holders.values()]
        for entry in (entry for at, entry in enumerate(entries) if at not in self._holders):
            for call in spare:
                if call.tool in entry.tools:
                    yield f"{call.tool} was called {fault_in(call, entry)}"
            if not did:
                yield f"{self._looked_up() or 'called nothing'}, and never called {' or '.join(entry.tools)}"
            again = " again" if any(call.tool in entry.tools for call in self.calls) else ""
            yield f"called {did}, and never {' or '.join(entry.tools)}{again}"
        if self.checks.in_order and len(matching_in_order(self.calls, entries, self._meets)) < len(entries):
            yield f"called {did}, expected {' then '.join(entry.tool for entry in entries)}"

    def _extra_calls(self) -> Iterator[Call]:
        for at, call in enumerate(c for c in calls_of(self.answer) if c.tool not in self.checks.lookups):
            entries = [entry for entry in self.checks.expect if entry.tool == call.tool]
            is_expected = self.checks.judges_pick and call.tool in self.serves
            if entries:
                is_expected = any(meets_by_name(call, entry) for entry in entries)
            if not is_expected and at not in self._holders.values():
                yield call
