"""Which calls meet the entries of `expect_all`, and when a router is given results and asked again."""

from collections.abc import Callable, Sequence

from pytest_jev.base.run import PLAIN_RESULT, Call, Expectation
from pytest_jev.grading.answer import Checks
from pytest_jev.grading.arguments import fault_in

MOST_LOOKUP_TURNS = 4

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
    """The same for the longest start of the entries that the calls meet in order."""
    holders: dict[int, int] = {}
    for at, call in enumerate(calls):
        if len(holders) < len(entries) and meets(call, entries[len(holders)]):
            holders[len(holders)] = at
    return holders


def has_too_many_lookups(turns: Turns, checks: Checks) -> bool:
    looking = [turn for turn in turns if turn and all(call.tool in checks.lookups for call in turn)]
    return len(looking) > MOST_LOOKUP_TURNS


def next_results(turns: Turns, checks: Checks) -> list[str] | None:
    """The result of each call of the last turn, or None where the step ends.

    Rules, `forbid`, `only` and `in_order` have no say, so that changing them costs no recording.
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
        results.append(PLAIN_RESULT if result is None else result)
    return results[::-1]
