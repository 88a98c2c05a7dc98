"""The sections on what to offer the chat model: menu policies, and restricting by confidence."""

from pytest_jev.grading.metrics import rate
from pytest_jev.grading.outcomes import Figure, confidence_of, expects_no_tool, is_whole, pick_probability
from pytest_jev.reports.accuracy import shows
from pytest_jev.reports.blocks import Badge, Bar, Block, Cell, Chart, Line, Section, Table, plot_rate, section
from pytest_jev.reports.study.confidence import (
    Calibration,
    calibration,
    confidence_curve,
    falls_short,
    far_from_likeliest,
    lowest_safe_threshold,
)
from pytest_jev.reports.study.figures import Study
from pytest_jev.reports.study.menu_study import MenuFigures, coverage_curve
from pytest_jev.wording.phrases import clustered, counted, dollars, limit, percent, share

_TICKS = (0, 0.2, 0.4, 0.6, 0.8, 1)
_PRICE_NOTE = (
    "Tokens are those of the tool definitions (bytes / 4), per step. The router pays for itself when the "
    "chat model's input costs more than the break-even price, per million tokens. That ignores the prompt "
    "cache: a menu that changes from step to step can break it and cost more than it saves. Measure that "
    "with jev-routing ab."
)


def menu_name(policy: str) -> str:
    """Name a menu policy. The word is always added, since top2 is a metric too."""
    return f"{policy} menu"


def menus_section(study: Study) -> Section:
    if not shows(study, "coverage") or not study.menus:
        return section("")
    rule = (
        f"One is safe when the lower bound of its coverage reaches {limit(study.target)} and it "
        "restricts at least half of the steps."
    )
    return section(
        "Menus",
        f"A menu is what the chat model is offered in place of the catalog; the settings choose the "
        f"{menu_name(study.results.menu)}. "
        + (rule if is_whole(study.results) else "A partial run judges none."),
        Table(
            "",
            (
                "Policy",
                "Verdict",
                "Coverage",
                "95% interval",
                "",
                "Strict",
                "Restricted",
                "Coverage if restricted",
            ),
            [_coverage_row(menu, study) for menu in study.menus],
            words=(0, 1),
        ),
        Table(
            "What is left for the chat model to choose",
            (
                "Policy",
                "",
                "Guaranteed",
                "Contested",
                "Of those, the right tool is the pick / the previous / another",
                "Lost",
            ),
            list(map(_ceiling_row, study.menus)),
            note="Steps, from left to right: guaranteed (every option is a hit), contested (the chat model "
            "must still choose well) and lost (no option is a hit).",
        ),
        Table(
            "Size and price",
            (
                "Policy",
                "Mean tools",
                "Steps with one tool",
                "Steps with a call cut off",
                "Tokens",
                "Tokens saved",
                "Break-even price",
            ),
            list(map(_price_row, study.menus)),
            note=_PRICE_NOTE,
        ),
    )


def _coverage_row(menu: MenuFigures, study: Study) -> list[Cell]:
    verdict = Badge("safe", "good") if menu in study.safe_menus else Badge("not shown safe", "open")
    if falls_short(menu.coverage, study.target):
        verdict = Badge("unsafe", "bad")
    elif menu not in study.restricting_menus:
        verdict = Badge("restricts too little", "open")
    if not is_whole(study.results):
        verdict = Badge("not judged", "open")
    return [
        menu_name(menu.policy),
        "" if menu.policy == "full" else verdict,
        menu.coverage,
        clustered(menu.coverage),
        plot_rate(menu.coverage, [study.target]),
        menu.coverage_strict,
        menu.restriction,
        menu.coverage_when_restricted,
    ]


def _ceiling_row(menu: MenuFigures) -> list[Cell]:
    n = menu.coverage.n
    bar = Bar([("good", menu.guaranteed / n), ("open", menu.contested / n), ("bad", menu.lost / n)])
    won = " / ".join(f"{menu.contested_by[option]:,}" for option in ("pick", "previous", "other"))
    return [menu_name(menu.policy), bar, f"{menu.guaranteed:,}", f"{menu.contested:,}", won, f"{menu.lost:,}"]


def _price_row(menu: MenuFigures) -> list[Cell]:
    counts = (menu.one_tool, menu.cuts_off_a_call, menu.tokens, menu.tokens_saved)
    sizes = [f"{menu.mean_size:.1f}", *(f"{n:,.0f}" for n in counts)]
    return [menu_name(menu.policy), *sizes, dollars(menu.break_even)]


def confidence_section(study: Study) -> Section:
    curve, calibrated = confidence_curve(study.steps), calibration(study.steps)
    if not curve and not calibrated:
        return section("")
    advice = (
        "No confidence threshold makes it safe to offer the pick alone: at none does the lower bound "
        f"of its hit rate reach {limit(study.target)}."
    )
    safe = lowest_safe_threshold(curve, study.target)
    if safe:
        condition = f"From a confidence of {safe.threshold:g}" if safe.threshold else "At any confidence"
        advice = (
            f"{condition}, the pick alone can be offered: that restricts "
            f"{percent(safe.restricted.value)} of steps with a tool and is right on "
            f"{share(safe.right)}, with a lower bound of {percent(safe.right.clustered_low)} "
            f"against a target of {limit(study.target)}. {_on_steps_without_a_tool(study, safe.threshold)}"
        )
    ranks = coverage_curve(study.steps, study.view)
    lines = [
        Line("right, where restricted", [(point.threshold, point.right) for point in curve]),
        Line("restricted", [(point.threshold, point.restricted) for point in curve]),
    ]
    rows: list[list[Cell]] = [
        [
            f"{p.threshold:g}",
            p.restricted,
            p.right,
            f"{p.right.n - (p.right.hits or 0):,}",
            clustered(p.right),
        ]
        for p in curve
    ]
    return section(
        "Confidence",
        advice if is_whole(study.results) else None,
        _coverage_chart(ranks, study.target),
        Chart("Confidence curve", "lowest confidence restricted", _TICKS, lines, study.target)
        if curve
        else None,
        *(_reliability(calibrated) if calibrated else ()),
        Table(
            "The coverage curve, as a table",
            ("Likeliest tools offered", "Hit", "95% interval"),
            [[str(k), f, clustered(f)] for k, f in ranks],
            folded=True,
        ),
        Table(
            "The confidence curve, as a table",
            ("From confidence", "Restricted", "Right", "Wrong", "95% interval"),
            rows,
            folded=True,
        ),
        _odd_picks_table(study),
    )


def _on_steps_without_a_tool(study: Study, threshold: float) -> str:
    steps = [step for step in study.steps if expects_no_tool(step)]
    if not steps:
        return "But no step is without a tool, so what it does when none is needed is not measured."
    wrong = rate((step.group, not step.hit and (confidence_of(step) or 0) >= threshold) for step in steps)
    if not wrong.hits:
        return f"It would offer a tool on none of the {counted(wrong.n, 'step')} that needed none."
    return (
        f"But it is as sure of a tool on {share(wrong)} of the steps that needed none, "
        "so never force the call: leave the model free to answer in words."
    )


def _coverage_chart(ranks: list[tuple[int, Figure]], target: float) -> Chart | None:
    if not ranks:
        return None
    line = Line("a hit among them", ranks)
    return Chart("Coverage curve", "likeliest tools offered", [k for k, _ in ranks], [line], target)


def _reliability(calibrated: Calibration) -> list[Block]:
    line = Line("right", [(each.mean_probability, each.right) for each in calibrated.bins])
    rows: list[list[Cell]] = [
        [f"{each.start:g} to {each.end:g}", f"{each.mean_probability:.2f}", each.right, clustered(each.right)]
        for each in calibrated.bins
    ]
    return [
        Chart("Reliability", "the pick's probability", _TICKS, [line], diagonal=True),
        f"The pick's probability is off from its hit rate by {calibrated.ece * 100:.1f} points on average "
        f"(ECE {calibrated.ece:.3f}, Brier score {calibrated.brier:.3f}, over {calibrated.n:,} answers).",
        Table(
            "Reliability, as a table",
            ("Probability", "Mean probability", "Right", "95% interval"),
            rows,
            folded=True,
        ),
    ]


def _odd_picks_table(study: Study) -> Table:
    rows = [
        [
            step.id,
            f"{step.choice} ({pick_probability(step):.2f})",
            f"{name} ({(step.probabilities or {})[name]:.2f})",
        ]
        for step, name in far_from_likeliest(study.steps)
    ]
    return Table(
        f"Picks far below the likeliest option ({len(rows):,})",
        ("Step", "Pick", "Likeliest"),
        rows,
        words=range(3),
        note="The pick is what was scored. Here the router's choice and its probabilities disagree.",
    )
