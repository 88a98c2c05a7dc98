"""Keywords and patterns from a YAML file, as a router."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired

from pydantic import AfterValidator, BeforeValidator, Field, with_config
from typing_extensions import TypedDict

from pytest_jev.base.decision import Decision, Router, State
from pytest_jev.base.renames import Renames, new_names
from pytest_jev.base.strict_yaml import parse_yaml
from pytest_jev.base.text import MAX_YAML_BYTES, read_text
from pytest_jev.base.tools import NO_TOOL, Catalog
from pytest_jev.base.validation import CLOSED, Name, PathName, adapter_of, require_version, validated
from pytest_jev.providers.router_table import BuildContext, RouterTable

_VERSION = 1
# The user's patterns may backtrack, so a pasted document is not searched to its end.
_LONGEST_REQUEST = 10_000
# Thai, kana and Han are written without spaces, so a word in them has no edge to look for.
_LETTER = r"[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"


@dataclass(frozen=True)
class _Rule:
    tool: str
    # Each keyword or pattern as it was typed, with what finds it.
    finders: dict[str, re.Pattern[str]]
    after: tuple[str, ...]
    weight: float
    # The new names of `tool`, for a catalog that no longer has it.
    successors: tuple[str, ...] = ()

    def following(self, renames: Renames) -> "_Rule":
        after = (*self.after, *new_names(self.after, renames))
        return replace(self, after=after, successors=tuple(new_names([self.tool], renames)))

    def tool_in(self, catalog: Catalog) -> str | None:
        return next(
            (name for name in (self.tool, *self.successors) if name in catalog or name == NO_TOOL), None
        )

    def matches(self, request: str, previous_tool: str | None) -> list[str]:
        if self.after and previous_tool not in self.after:
            return []
        if not self.finders:
            return [f"after {previous_tool}"]
        return [typed for typed, finder in self.finders.items() if finder.search(request)]


@dataclass(frozen=True)
class RulesRouter:
    rules: tuple[_Rule, ...]

    def __call__(self, state: State, catalog: Catalog) -> Decision:
        request = state.request[:_LONGEST_REQUEST]
        scores: dict[str, float] = {}
        notes = []
        for rule in self.rules:
            tool = rule.tool_in(catalog)
            if tool and (found := rule.matches(request, state.previous_tool)):
                scores[tool] = scores.get(tool, 0) + rule.weight * len(found)
                notes.append(f"rules: {tool} matched {', '.join(found)}")
        scores = scores or {NO_TOOL: 1.0}
        total, best = sum(scores.values()), max(scores, key=scores.__getitem__)
        return Decision(
            None if best == NO_TOOL else best,
            {name: round(score / total, 4) for name, score in scores.items()},
            model="rules",
            cost_usd=0.0,
            notes=tuple(notes),
        )


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"is not a regular expression ({error}); fix it, or make it a keyword") from error
    return text


def _keyword(text: str) -> str:
    if not text.strip("* \t\n"):
        raise ValueError("is empty; fill it in")
    return text


def _single(value: Any) -> Any:
    if isinstance(value, str) and "," in value:
        raise ValueError("should be a list, such as [a, b]")
    if isinstance(value, str):
        return [value]
    return value


@with_config(CLOSED)
class _RuleShape(TypedDict):
    tool: Name
    keywords: NotRequired[Annotated[list[Annotated[str, AfterValidator(_keyword)]], BeforeValidator(_single)]]
    patterns: NotRequired[list[Annotated[Name, AfterValidator(_pattern)]]]
    after: NotRequired[Annotated[list[Name], BeforeValidator(_single)]]
    weight: NotRequired[Annotated[float, Field(gt=0, le=1_000_000)]]


def _rule(shape: _RuleShape) -> _RuleShape:
    if not (shape.get("keywords") or shape.get("patterns") or shape.get("after")):
        raise ValueError("can never match; give it `keywords`, `patterns` or `after`")
    return shape


@with_config(CLOSED)
class _FileShape(TypedDict):
    version: Literal["1"]
    rules: Annotated[list[Annotated[_RuleShape, AfterValidator(_rule)]], Field(min_length=1)]


def load_rules(path: Path) -> RulesRouter:
    document = parse_yaml(read_text(path, MAX_YAML_BYTES), path)
    require_version(document.data, _VERSION, path)
    shape = validated(adapter_of(_FileShape), document.data, path, document.line)
    return RulesRouter(tuple(map(_compiled, shape["rules"])))


def _compiled(shape: _RuleShape) -> _Rule:
    patterns = {keyword: _keyword_pattern(keyword) for keyword in shape.get("keywords", ())}
    patterns |= {f"/{pattern}/": pattern for pattern in shape.get("patterns", ())}
    finders = {typed: re.compile(pattern, re.IGNORECASE) for typed, pattern in patterns.items()}
    return _Rule(shape["tool"], finders, tuple(shape.get("after", ())), shape.get("weight", 1.0))


def _keyword_pattern(keyword: str) -> str:
    """Build a pattern for whole words, however spaced. A closing * lets the last word go on."""
    text = keyword.strip().rstrip("*")
    start = f"(?<!{_LETTER})" if re.match(_LETTER, text) else ""
    end = f"(?!{_LETTER})" if re.match(_LETTER, keyword.strip()[-1]) else ""
    return start + r"\s+".join(map(re.escape, text.split())) + end


class RulesTable(RouterTable):
    kind: Literal["rules"]
    path: PathName

    def build(self, context: BuildContext) -> Router:
        rules = load_rules(context.root / self.path).rules
        return RulesRouter(tuple(rule.following(context.renames) for rule in rules))
