"""What differs between two runs besides their answers: catalogs, agents, models, settings and labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from pytest_jev.base.changes import (
    Change,
    catalog_changes,
    instructions_change,
    other_change,
    parameter_changes,
    server_change,
)
from pytest_jev.base.renames import Renames, successors
from pytest_jev.base.text import counted
from pytest_jev.base.tools import Catalog, Tool
from pytest_jev.gate.pairs import Pair
from pytest_jev.gate.regrading import is_relabelled, under_label_of
from pytest_jev.grading.answer import pick_of
from pytest_jev.grading.outcomes import (
    SERVER_INSTRUCTIONS,
    CatalogRecord,
    InstructionsEdit,
    Outcome,
    Results,
    ServerEdit,
    ToolEdit,
    ToolRecord,
    deadline_of,
    router_of,
)

# A function of the logged context may give each case file its own text.
_MOST_EDITS_OF_AN_AGENT = 3


def instructions_by_file(results: Results) -> dict[str, str]:
    records = (each for agent in results.agents.values() for each in agent.instructions)
    return {file: each.text for each in records for file in each.files}


def instruction_edits(before: Results, after: Results) -> tuple[InstructionsEdit, ...]:
    """Of the case files whose instructions both runs recorded."""
    earlier, edits = instructions_by_file(before), []
    for agent, record in after.agents.items():
        texts = {
            (earlier[file], each.text): None
            for each in record.instructions
            for file in each.files
            if earlier.get(file, each.text) != each.text
        }
        for old, new in list(texts)[:_MOST_EDITS_OF_AN_AGENT]:
            edits.append(InstructionsEdit(agent=agent, before=old, after=new))
    return tuple(edits)


def routing_changes(before: Results, after: Results) -> Iterator[str]:
    agents = [name for results in (before, after) for name, each in results.agents.items() if each.router]
    for agent in dict.fromkeys(agents):
        for setting, value_of in (("router", router_of), ("deadline_ms", deadline_of)):
            was, now = value_of(before, agent), value_of(after, agent)
            if was != now:
                yield f"the {setting} of the agent {agent} changed: {was} -> {now}"


@dataclass(frozen=True)
class Differences:
    before: Results
    after: Results
    # Drafts too.
    pairs: Sequence[Pair]
    renames: Renames

    @cached_property
    def edits(self) -> tuple[ToolEdit, ...]:
        edits = []
        for old, new in self._catalogs:
            earlier = {tool.name: tool for tool in old.tools}
            for tool in new.tools:
                fields = _edited_fields(earlier.get(tool.name, tool), tool)
                if fields:
                    edits.append(
                        ToolEdit(name=tool.name, fields=fields, before=earlier[tool.name], after=tool)
                    )
        return tuple(dict.fromkeys(edits))

    @cached_property
    def of_catalogs(self) -> list[Change]:
        changes = [
            each for old, new in self._catalogs for each in catalog_changes(_offered(old), _offered(new))
        ]
        for edit in self.edits:
            if "parameters" in edit.fields:
                old, new = edit.before.schema, edit.after.schema
                details = parameter_changes(edit.name, old, new) if old and new else []
                changes += details or [Change("parameters", edit.name)]
            if "priority" in edit.fields:
                changes.append(Change("priority", edit.name))
        return changes + self.of_server_instructions

    @cached_property
    def of_server_instructions(self) -> list[Change]:
        return [server_change(edit.server, edit.before, edit.after) for edit in self.server_edits]

    @cached_property
    def server_edits(self) -> tuple[ServerEdit, ...]:
        """As the router was sent them. If it never was, as the catalogs hold them."""
        was_sent, is_sent = (SERVER_INSTRUCTIONS in (each.reads or ()) for each in (self.before, self.after))
        edits = []
        for old, new in self._catalogs:
            before, after = old.instructions, new.instructions
            if was_sent or is_sent:
                before, after = before if was_sent else {}, after if is_sent else {}
            edits += [
                ServerEdit(server=server, before=before.get(server, ""), after=after.get(server, ""))
                for server in {**before, **after}
                if before.get(server) != after.get(server)
            ]
        return tuple(dict.fromkeys(edits))

    @cached_property
    def added_tools(self) -> tuple[str, ...]:
        known = set(tool_names(self.before))
        return tuple(name for name in tool_names(self.after) if name not in known)

    @cached_property
    def edited_tools(self) -> tuple[str, ...]:
        """Those that are new to a catalog, or differ from the baseline's."""
        added = [change.tool for change in self.of_catalogs if change.kind == "added" and change.tool]
        return tuple(dict.fromkeys([*added, *(edit.name for edit in self.edits)]))

    @cached_property
    def relabelled(self) -> set[str]:
        """The ids of the steps with another label. A renamed tool is the same label."""
        return {
            new.id
            for _, new in self.pairs
            if is_relabelled(self.saved[new.id], new, partial(self._today, step=new), self._tools_of_both)
        }

    @cached_property
    def _tools_of_both(self) -> set[str]:
        return set(tool_names(self.before)) & set(tool_names(self.after))

    @cached_property
    def relabelled_breaks(self) -> int:
        """How many of them were hits, and would now be misses but for the new label."""
        return sum(self._broke_under_old_label(new) for _, new in self.pairs if new.id in self.relabelled)

    def _broke_under_old_label(self, new: Outcome) -> bool:
        saved = self.saved[new.id]
        if saved.hit and saved.checks:
            return not under_label_of(saved, new, deadline_of(self.after, new.agent)).hit
        return bool(saved.hit) and pick_of(new) not in self._under_new_names(tuple(saved.serves), new)

    def saved_under_new_names(self, step: Outcome) -> Outcome:
        saved = self.saved[step.id]
        if not self.renames:
            return saved
        serves = {
            name: rule for old, rule in saved.serves.items() for name in self._under_new_names([old], step)
        }
        return replace(saved, expected=tuple(self._under_new_names(saved.expected, step)), serves=serves)

    @cached_property
    def changed_rules(self) -> list[str]:
        old, new = self.before.rules, self.after.rules
        return [name for name in old | new if old.get(name) != new.get(name)]

    def is_excused(self, old: Outcome, new: Outcome) -> bool:
        """Whether a changed pick is a hit only because its label or a rule changed too."""
        if not new.hit or pick_of(old) == pick_of(new):
            return False
        if new.id not in self.relabelled and new.rule not in self.changed_rules:
            return False
        return new.choice not in self._under_new_names(tuple(self.saved[new.id].serves), new)

    @cached_property
    def changes(self) -> tuple[Change, ...]:
        of_agents = [instructions_change(e.agent, e.before, e.after) for e in self.instruction_edits]
        return tuple(dict.fromkeys([*of_agents, *self.of_catalogs, *map(other_change, self._other_lines())]))

    @cached_property
    def instruction_edits(self) -> tuple[InstructionsEdit, ...]:
        return instruction_edits(self.before, self.after)

    def by_router(self) -> list["Differences"]:
        """One for the steps of each router that answers for some agent, as if it were the run's."""
        own = {each.router: each for each in self.after.agents.values() if each.router}
        if not own:
            return [self]
        pairs: dict[str, list[Pair]] = {}
        for old, new in self.pairs:
            pairs.setdefault(router_of(self.after, new.agent), []).append((old, new))
        views = {
            name: replace(self.after, router=name, reads=each.reads, stand_in=each.stand_in)
            for name, each in own.items()
        }
        return [replace(self, after=views.get(name, self.after), pairs=each) for name, each in pairs.items()]

    def _other_lines(self) -> Iterator[str]:
        before, after = self.before, self.after
        if before.models != after.models:
            was, now = (", ".join(results.models) or "unknown" for results in (before, after))
            yield f"the answering model changed: {was} -> {now}"
        for setting in ("router", "state", "deadline_ms"):
            if getattr(before, setting) != getattr(after, setting):
                yield f"{setting} changed: {getattr(before, setting)} -> {getattr(after, setting)}"
        yield from routing_changes(before, after)
        if self.changed_rules:
            yield f"equivalence rules changed: {', '.join(self.changed_rules)}"
        if self.relabelled:
            yield f"labels changed on {counted(len(self.relabelled), 'step')}"

    @cached_property
    def saved(self) -> dict[str, Outcome]:
        """The earlier steps as they were graded then."""
        return {step.id: step for step in self.before.steps}

    @cached_property
    def _catalogs(self) -> list[tuple[CatalogRecord, CatalogRecord]]:
        keys = dict.fromkeys((self.saved[new.id].catalog, new.catalog) for _, new in self.pairs)
        records = [(self.before.catalogs[old], self.after.catalogs[new]) for old, new in keys]
        return [
            (old, new)
            for old, new in records
            if old.tools != new.tools or old.instructions or new.instructions
        ]

    def _under_new_names(self, names: Sequence[str], step: Outcome) -> set[str]:
        return {new for name in names for new in self._today(name, step)}

    def _today(self, name: str, step: Outcome) -> tuple[str, ...]:
        if name not in self.renames:
            return (name,)
        offered = [tool.name for tool in self.after.catalogs[step.catalog].tools if not tool.neighbour]
        return successors(name, self.renames, offered)


def tool_names(results: Results) -> list[str]:
    return list(dict.fromkeys(tool.name for catalog in results.catalogs.values() for tool in catalog.tools))


def _edited_fields(old: ToolRecord, new: ToolRecord) -> tuple[str, ...]:
    fields = ["description", "examples"]
    if old.parameters is not None and new.parameters is not None:
        fields += ["parameters", "priority"]
    return tuple(field for field in fields if getattr(old, field) != getattr(new, field))


def _offered(record: CatalogRecord) -> Catalog:
    return Catalog(tuple(Tool(tool.name, tool.description, examples=tool.examples) for tool in record.tools))
