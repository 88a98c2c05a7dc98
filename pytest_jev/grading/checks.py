"""Holds one attempt's calls against all that its step asserts, and says when it takes another turn."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from pytest_jev.base.run import PLAIN_RESULT, Call, Expectation
from pytest_jev.base.text import listed
from pytest_jev.base.tools import NO_TOOL, names_tool
from pytest_jev.grading.answer import Answer, Checks, calls_of, turns_of
from pytest_jev.grading.arguments import fault_in, shown
from pytest_jev.grading.equivalence import Predicate
from pytest_jev.grading.outcomes import STRICT

MOST_LOOKUP_TURNS = 4
MOST_LATER_TURNS = 4

Meets = Callable[[Call, Expectation], bool]
Turns = Sequence[Sequence[Call]]


def meets_by_name(call: Call, entry: Expectation) -> bool:
    """A call without arguments is from a router that gives none, and its name has to do."""
    return call.tool in entry.tools and (call.args is None or fault_in(call, entry) is None)


def matching(calls: Sequence[Call], entries: Sequence[Expectation], meets: Meets) -> dict[int, int]:
    """As many entries as can each have a call of their own: the call's index by the entry's.

    A call may fit several entries, so an earlier call gives way where that makes room for a later one.
    """
    fitting = [[at for at, entry in enumerate(entries) if meets(call, entry)] for call in calls]
    holders: dict[int, int] = {}

    def place(call: int, tried: set[int]) -> bool:
        for entry in sorted(fitting[call], key=holders.__contains__):
            if entry not in tried:
                tried.add(entry)
                if entry not in holders or place(holders[entry], tried):
                    holders[entry] = call
                    return True
        return False

    for call in range(len(calls)):
        place(call, set())
    return holders


def matching_in_order(calls: Sequence[Call], entries: Sequence[Expectation], meets: Meets) -> dict[int, int]:
    """Matches calls to the longest start of the entries that the calls meet in order."""
    holders: dict[int, int] = {}
    for at, call in enumerate(calls):
        if len(holders) < len(entries) and meets(call, entries[len(holders)]):
            holders[len(holders)] = at
    return holders


def has_too_many_lookups(turns: Turns, checks: Checks) -> bool:
    looking = [turn for turn in turns if turn and all(call.tool in checks.lookups for call in turn)]
    return len(looking) > MOST_LOOKUP_TURNS


def next_results(turns: Turns, checks: Checks) -> list[str] | None:
    """The result of each call of the last turn, or None where the expected calls are made or missed.

    Rules and `in_order` have no say, so that changing them costs no recording.
    """
    if not turns[-1] or has_too_many_lookups(turns, checks):
        return None
    entries = checks.expect_all
    calls = [call for turn in turns for call in turn if call.tool not in checks.lookups]
    holders = matching(calls, entries, meets_by_name)
    if calls and not len(calls) == len(holders) < len(entries):
        return None
    met = [entries[entry] for entry in sorted(holders, key=holders.__getitem__)]
    results = []
    for call in reversed(turns[-1]):
        result = checks.lookups[call.tool] if call.tool in checks.lookups else met.pop().result
        results.append(checks.results.get(call.tool, PLAIN_RESULT) if result is None else result)
    return results[::-1]


def forbidding_entry(call: Call, checks: Checks) -> Expectation | None:
    for entry in checks.forbid:
        is_held = call.args is not None or not entry.checks_arguments
        if is_held and names_tool(entry.tool, call.tool) and fault_in(call, entry) is None:
            return entry
    return None


def forbidden_calls(calls: Iterable[Call], checks: Checks) -> list[Call]:
    # A wildcard stands for the step's own tools, and not for those `beside` them.
    return [call for call in calls if call.tool in checks.forbidden_tools and forbidding_entry(call, checks)]


def count_expected_turns(turns: Turns, checks: Checks) -> int:
    """How many of the turns it took to make, or to miss, the expected calls."""
    ends = (count for count in range(1, len(turns)) if next_results(turns[:count], checks) is None)
    return next(ends, len(turns))


def later_results(turns: Turns, checks: Checks) -> list[str] | None:
    """The results with which a chat model goes on, since its next call may be one that the step rules out."""
    later_turns = len(turns) - count_expected_turns(turns, checks)
    if not later_turns and (results := next_results(turns, checks)) is not None:
        return results
    has_offended = any(forbidden_calls(turn, checks) for turn in turns)
    if not (checks.watches_later_calls and turns[-1]) or has_offended or later_turns == MOST_LATER_TURNS:
        return None
    given = {tool: e.result for e in checks.expect_all if e.result is not None for tool in e.tools}
    by_tool = checks.results | checks.lookups | given
    return [by_tool.get(call.tool, PLAIN_RESULT) for call in turns[-1]]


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
