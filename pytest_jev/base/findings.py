"""What a run or a command has to say beside its result. Each finding has a code, and is worded only here."""

from dataclasses import dataclass, field
from typing import Literal

# A note only informs. A warning asks for a look, and never stands in for a failure.
Severity = Literal["note", "warning"]

WORDING: dict[str, tuple[Severity, str]] = {
    # The suite.
    "no-cases": (
        "warning",
        "there are no cases in {folder}; run `jev-routing {first}` or `jev-routing import`",
    ),
    "source-not-offered": (
        "warning",
        "the `source` of the agent {agent} is not tested on {steps} with other tools; remove their own "
        "`catalog` or `tools`, or import them again with --catalog",
    ),
    "split-unsettled": (
        "warning",
        "{tool} was split, and on {steps} any of its parts counts as right, so a mix-up between them "
        "cannot show; settle those labels in the HTML report, or give them `expect`",
    ),
    "fixture-rules": (
        "note",
        "{path} overrides routing_equivalence, which only pytest applies, so this verdict may differ. A "
        "rule with `call` applies everywhere",
    ),
    # The comparison with the baseline.
    "hits-by-new-labels": (
        "warning",
        "on {steps} the pick changed, and counts as a hit only because labels or rules changed too; check"
        " those changes, or judge the edit without them",
    ),
    "drafts-broke": (
        "warning",
        "{steps} broke, and drafts count in no rule; review them and remove the tag {tag}",
    ),
    "too-little-data": (
        "warning",
        "the sample is too small to tell this from noise: {gaps}. Add steps, and accept them before the edit",
    ),
    "few-real-breaks": (
        "warning",
        "{breaks} came back on retry, too few to fail a sample: {steps}. Make a step that may never break"
        " a written case",
    ),
    "stand-in-answered": (
        "warning",
        "the catalog changed, and a keyword stand-in answered (the router {router}), which says little of"
        " a real model; set `router` to yours, or to Jev, to test the edit",
    ),
    "new-tool-untested": (
        "warning",
        "no step expects the new {tools}, so nothing shows that it is picked when it should be; add steps"
        " for it, or draft some with `jev-routing synth`",
    ),
    "flips-not-retried": ("warning", "{flips} counted without a retry, since {why}"),
    "instructions-untested": (
        "warning",
        "the instructions of the agent {agent} changed ({words}), and that was not tested on {steps}: "
        "{cause}",
    ),
    "instructions-unknown": (
        "warning",
        "the instructions of {source} depend on a run or on the clock, so no edit to them is tested; "
        'set router = "agent"',
    ),
    "other-model": (
        "warning",
        "{source} runs on {model}, but its steps go to {routers}, which says little of that model; "
        'set router = "agent"',
    ),
    # The answers.
    "late-answers": (
        "warning",
        "{late} of {answers} answers were late{taken} against {limit}, and a late answer is a miss; raise "
        "deadline_ms if your agent can wait, or use a faster router",
    ),
    "invalid-answers": ("warning", "{steps} had an invalid answer: {kinds}; see {ids}"),
    "drafted-steps": (
        "warning",
        "a model drafted {drafted} of the {steps}, and such steps flatter the descriptions that they came"
        " from; add your users' own requests",
    ),
    "quoted-requests": (
        "warning",
        "the catalog quotes the request of {steps} as an example, which flatters the router; gate on the "
        'validation half, with split = "validation"{leak}',
    ),
    "arguments-unchecked": (
        "warning",
        "{checks} of arguments could not be made, since {router} gives only names",
    ),
    "schemas-unusable": (
        "warning",
        "the parameters of {tools} are no usable JSON Schema, or have a $ref that leads outside them, so "
        "valid_args leaves those calls out",
    ),
    "forbid-ended-early": (
        "warning",
        "{steps} that only forbids ended at another call, and a forbidden one might have come next; to go"
        " on, list it under `lookups`: {ids}",
    ),
    "large-cassette": (
        "note",
        "{path} has {megabytes} MB, and GitHub refuses files over 100 MB. To shrink it at no cost, remove"
        ' cassette_requests = "full" from the settings and run `jev-routing prune`',
    ),
    # Recording.
    "other-address": ("note", "requests for {model} go to {address}, as {variable} says"),
    "price-assumed": (
        "note",
        "{model} has no known price. Unless its service states costs, the cap counts {input} for a million "
        "input tokens and {output} for output. Set usd_per_million_input and usd_per_million_output for its "
        "router, to 0 if it is free",
    ),
    "output-price-assumed": (
        "note",
        "{model} has no known price for output. Unless its service states costs, the cap counts {output} for "
        "a million tokens. Set usd_per_million_output for its router",
    ),
    "cost-assumed": (
        "note",
        "the real cost of {count} of the answers is unknown ({models}). They were counted as {usd}",
    ),
    "cost-in-doubt": (
        "warning",
        "{count} of the attempts got no answer. They may have been billed, and are not in the ledger",
    ),
    "cap-too-low": ("warning", "by this estimate, the cap will stop it early; raise {option}"),
    "cap-stops-early": (
        "warning",
        "by this estimate, the cap will stop it after about {steps}. Their answers are kept; to record all "
        "at once, raise {option}",
    ),
    "one-at-a-time": (
        "note",
        "requests go one at a time, since one could cost up to {usd}. To send more at once, raise {option}",
    ),
    "service-busy": (
        "note",
        "retrying {model}, which is busy or failing ({status}), until two minutes pass without an answer",
    ),
    "tools-not-cached": (
        "note",
        "OpenAI caches tools only together with a system prompt, and {count} requests share none. With the "
        "same one, such as a case file's `context`, they would cost about {shared} and not {now}",
    ),
    "cap-passed": ("warning", "spending passed {cap} by {usd}, as a request cost more than was estimated"),
    "fewer-at-once": (
        "warning",
        "{url} timed out under several requests, so the rest went {limit} at a time. Earlier latencies may "
        "include time in its queue; set the concurrency to {limit}",
    ),
    "cache-refused": (
        "warning",
        "{url} refused the cache marks for {model}, so its requests went without them, at the full price; "
        "set cache = false for the router",
    ),
    "schema-flattened": (
        "warning",
        "the tool {tool} has {keyword} at the root of its parameters, which this provider refuses, so the "
        "model was sent them merged into one object",
    ),
    # Catalogs, servers and hosts.
    "host-version-changed": (
        "note",
        "the host changed: {now} answered, and {before} in the baseline. That alone can change a pick",
    ),
    "server-built": ("note", "ran `npm run build` first, since {build} may have been older than its sources"),
    "description-ends-at-hash": (
        "warning",
        'YAML ends the description of the skill {skill} before "{lost}", so no model reads that; '
        "put the description in quotes",
    ),
    "description-truncated": (
        "warning",
        "a model reads only the first {limit} characters of the skill {skill}, as in Claude Code; "
        'it does not read "{lost}"',
    ),
    "instructions-truncated": (
        "warning",
        "a model reads only the first {limit} characters of the instructions of {server}, as in Claude Code; "
        'it does not read "{lost}"',
    ),
    "hidden-from-codex": (
        "note",
        "Codex never chooses the skill {skill} by itself, since its agents/openai.yaml sets "
        "allow_implicit_invocation to false",
    ),
    "secret-in-tools": ("warning", "[REDACTED] stands for a secret that the server repeated in: {names}"),
    "no-description": ("warning", "these have no description, so a router sees only the name: {names}"),
    # Imports.
    "personal-data-replaced": (
        "note",
        "a name that stands only in free text is not found, so read the cases; to leave personal data as "
        "it is, add --keep-personal",
    ),
    "failed-runs": (
        "note",
        "the log says that {runs} failed, so their labels may be wrong; they are tagged run-failed",
    ),
    "labels-narrowed": (
        "note",
        "on {steps} the agent also called a tool outside the catalog, which the label leaves out",
    ),
    "prefixes-removed": (
        "note",
        "calls that begin with {prefixes} are read as the catalog's tools of the same names",
    ),
    "left-in-place": (
        "note",
        "the sample does not include {files} of an earlier import; to keep the sample alone, delete the "
        "imported folder and import again",
    ),
    "many-steps": (
        "note",
        "that is a lot to record and review; to keep fewer, add: --sample 2000 --min-per-tool 10",
    ),
    "any-of-several": (
        "note",
        "any one of several tools is right on {steps}; if all are needed, add: --several all",
    ),
    "all-of-several": (
        "note",
        "all of several tools are needed on {steps}; if any one will do, add: --several any",
    ),
    "arguments-checked": (
        "note",
        "arguments will be checked on {steps}; to check names alone, add: --no-args",
    ),
    "null-as-no-tool": (
        "note",
        'a null label is read as "no tool" in {rows}; if one only lacks its label, mark its case `skip`',
    ),
    "null-as-other-skill": (
        "note",
        'an empty label in a skill\'s own set is read as "not this skill" in {rows}',
    ),
    "evals-as-triggers": ("note", "a skill's own evals name no skill in {rows}, so each expects that skill"),
    "rows-without-label": (
        "note",
        'found no label in {rows}; where "no tool" is right, give the row the label `none`',
    ),
    "unused-columns": ("note", "these columns were not used: {columns}"),
    "unread-assertions": (
        "note",
        "these assertions were not imported, since they are code or no case can make them: {kinds}",
    ),
    "saved-results": ("note", "these hold the results of earlier runs, and were passed over: {paths}"),
    "alternatives-left-out": (
        "note",
        "{path}: with --several all, a row that needs several tools loses its alternatives",
    ),
    "file-refused": ("warning", "nothing was imported from this file: {problem}"),
    "left-out": ("warning", "left out: {problem}"),
    "outside-catalog": (
        "warning",
        "not in the catalog: {tools}. Add them, or map old names in the setting `renames`",
    ),
    "cases-skipped": ("warning", "these cases are skipped until the catalog has all their tools: {cases}"),
    "descriptions-missing": (
        "warning",
        "the catalog {catalog} holds only the tools that the log names, and descriptions are missing for "
        "{tools}. A router chooses by description: write them in, or import with --catalog",
    ),
    "catalog-copied": (
        "warning",
        "{source} is outside the project, so the cases use a copy, and the tests will not see it change. "
        "To test the file itself, put {setting}",
    ),
    "calls-missing": (
        "warning",
        "{path}: the log has a tool's result but not its call on {steps}, so they are skipped",
    ),
    "actions-as-text": (
        "warning",
        "{path}: the agent seems to write its actions as text in {runs}, so their tools are not known. Log"
        " structured calls, or set `expect` there and remove any `skip`",
    ),
    "no-user-message": ("warning", "{path}: no user message is logged in {runs}, so routers see no request"),
    "title-line": ("warning", "{path}:{line}: the first line is not JSON, so it was left out"),
    "torn-line": ("warning", "{path}:{line}: the last line is cut short, so it was left out"),
    "names-differ-in-case": (
        "warning",
        "{one} and {other} count as two tools; if they are one, spell it one way",
    ),
    "wildcard-label": (
        "warning",
        "{path}: a label with `*` names no tool, so it is not checked; list the tools",
    ),
    "placeholder-arguments": (
        "warning",
        "{path}: arguments in <angle brackets> are taken for placeholders, and not checked",
    ),
    "unknown-matcher": (
        "warning",
        "{path}: the matcher {matcher} cannot be imported, so its argument's value is not checked; write "
        "an `args_schema` in the case",
    ),
    "forbidden-call-unchecked": (
        "warning",
        "a case that forbids a call of {tool} is skipped, since that call's arguments are null, redacted or "
        "not to be checked; write its `forbid`, and remove `skip`",
    ),
    "mixed-label-columns": (
        "warning",
        "{path}: only some rows have their label under `expect`. If `expect` holds no tools, name the "
        "column that does with --expected-column",
    ),
    # Other commands.
    "no-step-without-tool": (
        "warning",
        "no step expects an answer without a tool, so needless calls are not measured; add such steps",
    ),
    "menu-ignored": (
        "warning",
        "the model called a tool outside the menu on {steps}, such as {example}. None counts as agreement. "
        'If the service ignores allowed_tools, the rest say nothing either; set api = "completions"',
    ),
    "no-task-completed": (
        "warning",
        "no run completed its task, so this says little of the router; see `ended` in runs.jsonl",
    ),
    "no-menu-applied": (
        "warning",
        "no menu was ever applied, so the runs differ only by the router's own cost and time",
    ),
    "costs-from-settings": (
        "note",
        "the service sent no costs, so these are at the settings' prices, with no cache discount unless "
        "usd_per_million_cached is set",
    ),
    "examples-quote-users": (
        "warning",
        "examples copy your users' words into the catalog; read them before you ship it",
    ),
    "validation-worn": (
        "warning",
        "this is confirmation {count} on this validation half. Each one wears it out, since a gain by chance "
        "gets likelier; add new runs, then run `jev-routing split --assign-new`",
    ),
}


@dataclass(frozen=True, slots=True)
class Finding:
    code: str
    # What fills the places in its wording.
    values: dict[str, str] = field(default_factory=dict, hash=False)
    # The routers that it is true of, where that is not all of a run's.
    about: str = ""

    @property
    def severity(self) -> Severity:
        return WORDING[self.code][0]

    @property
    def text(self) -> str:
        return WORDING[self.code][1].format_map(self.values)

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.severity, self.about, self.text]))


def finding(code: str, /, **values: object) -> Finding:
    return Finding(code, {name: str(value) for name, value in values.items()})
