"""Which calls meet the entries of `expect_all`, and when a router is given results and asked again."""

from collections.abc import Callable, Iterable, Sequence

from pytest_jev.base.run import PLAIN_RESULT, Call, Expectation
from pytest_jev.base.tools import names_tool
from pytest_jev.grading.answer import Checks
from pytest_jev.grading.arguments import fault_in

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
