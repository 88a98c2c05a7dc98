"""The figures that several parts of a report share, each worked out once."""

from dataclasses import dataclass
from functools import cached_property

from pytest_jev.gate.free_baselines import Contest, against_baselines
from pytest_jev.grading.menus import POLICIES
from pytest_jev.grading.metrics import View, metrics_of
from pytest_jev.grading.outcomes import Figure, Outcome, Results, headline_steps
from pytest_jev.reports.study.confidence import meets
from pytest_jev.reports.study.menu_study import MenuFigures, study_menu

_USUAL_TARGET = 0.9


@dataclass(frozen=True)
class Study:
    results: Results

    @cached_property
    def steps(self) -> list[Outcome]:
        return headline_steps(self.results)

    @cached_property
    def view(self) -> View:
        return View(self.results.catalogs, self.results.menu)

    @cached_property
    def metrics(self) -> dict[str, Figure]:
        return metrics_of(self.results)

    @cached_property
    def baselines(self) -> dict[str, Contest]:
        return against_baselines(self.steps, self.view)

    @cached_property
    def target(self) -> float:
        """How often a menu must hold a right tool: the highest `min` of a `coverage` gate, if any."""
        minimums = [gate.min for gate in self.results.gates if gate.metric == "coverage" and gate.min]
        return max(minimums, default=_USUAL_TARGET)

    @cached_property
    def menus(self) -> list[MenuFigures]:
        if not self.metrics["top1"].n:
            return []
        return [study_menu(self.steps, View(self.results.catalogs, policy)) for policy in POLICIES]

    @cached_property
    def restricting_menus(self) -> list[MenuFigures]:
        """The menus that narrow half of the steps or more. One that is mostly the catalog proves nothing."""
        return [menu for menu in self.menus if 2 * (menu.restriction.hits or 0) >= menu.restriction.n]

    @cached_property
    def safe_menus(self) -> list[MenuFigures]:
        """The menus whose coverage meets the target, from the one that saves most."""
        safe = [menu for menu in self.restricting_menus if meets(menu.coverage, self.target)]
        return sorted(safe, key=lambda menu: (menu.tokens, menu.mean_size))
