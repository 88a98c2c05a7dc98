import pytest
from hypothesis import given
from hypothesis import strategies as st
from study_samples import TOOLS, results_of, step

from pytest_jev.grading.menus import POLICIES
from pytest_jev.grading.metrics import View, figure
from pytest_jev.reports.study.figures import Study
from pytest_jev.reports.study.menu_study import break_even_price, coverage_curve

# Menus by step, where * is the catalog:
#   top2          pick-or-last   guarded        top2-or-last
# 1 read search   read           read           read search
# 2 read shell    read write     read write     read write shell
# 3 read shell    shell          *              read shell
# 4 read write    search         *              read write search
# 5 *             *              *              *
# 6 read search   read           read           read search
SUITE = [
    step("read", "read", probabilities={"read": 0.7, "search": 0.3}, previous="read", also={"search": "E2"}),
    step("write", "read", probabilities={"read": 0.6, "shell": 0.3, "write": 0.1}, previous="write"),
    step("read", "shell", probabilities={"shell": 0.5, "read": 0.4, "write": 0.1}),
    step("shell", "no_tool", probabilities={"no_tool": 0.5, "read": 0.3, "write": 0.2}, previous="search"),
    step("write", None, fallback="refusal", previous="read"),
    step(
        "read write",
        "read",
        probabilities={"read": 0.8, "search": 0.2},
        previous="read",
        serves_each=(("read",), ("write",)),
    ),
]


@pytest.mark.parametrize(
    ("policy", "covered", "restricted", "covered_there", "tools", "one_tool", "cut_off", "fates"),
    [
        ("full", 6, 0, 0, 24, 0, 0, (0, 6, 0)),
        ("top2", 4, 5, 3, 14, 0, 1, (1, 3, 2)),
        ("pick-or-last", 4, 5, 3, 10, 4, 1, (2, 2, 2)),
        ("guarded", 6, 3, 3, 16, 2, 1, (2, 4, 0)),
        ("top2-or-last", 5, 5, 4, 16, 0, 1, (1, 4, 1)),
    ],
)
def test_each_policy(policy, covered, restricted, covered_there, tools, one_tool, cut_off, fates):
    (menu,) = [menu for menu in Study(results_of(SUITE)).menus if menu.policy == policy]
    assert (menu.coverage.hits, menu.coverage.n, menu.restriction.hits) == (covered, 6, restricted)
    assert (menu.coverage_when_restricted.hits, menu.coverage_when_restricted.n) == (
        covered_there,
        restricted,
    )
    assert (menu.one_tool, menu.cuts_off_a_call) == (one_tool, cut_off)
    assert (menu.guaranteed, menu.contested, menu.lost) == fates
    assert menu.mean_size == pytest.approx(tools / 6)
    assert menu.tokens_saved == pytest.approx(400 - 100 * tools / 6)
    assert menu.break_even is None


def test_contested_steps_say_which_option_was_right():
    assert Study(results_of(SUITE)).menus[-1].contested_by == {"pick": 1, "previous": 1, "other": 2}


def test_the_published_break_even_price():
    assert round(break_even_price(0.0000769, 608), 3) == 0.126
    assert break_even_price(0.0000769, 0) is None


def test_the_price_counts_steps_without_a_tool_since_the_router_is_paid_there_too():
    steps = [step("read", "read", previous="read", cost_usd=0.0003), step("", "no_tool", cost_usd=0.0003)]
    guarded = Study(results_of(steps)).menus[3]
    assert (guarded.tokens_saved, guarded.break_even) == (150, pytest.approx(2))


def test_the_coverage_curve():
    study = Study(results_of(SUITE))
    assert [(k, rate.hits) for k, rate in coverage_curve(study.steps, study.view)] == [(1, 2), (2, 3), (3, 4)]


@st.composite
def any_step(draw):
    tools = st.sampled_from(TOOLS)
    choice = draw(st.sampled_from([*TOOLS, "no_tool", None]))
    return step(
        " ".join(draw(st.lists(tools, min_size=1, max_size=2, unique=True))),
        choice,
        fallback=draw(st.sampled_from([None, None, "deadline"])) if choice else "refusal",
        probabilities=draw(
            st.none() | st.dictionaries(st.sampled_from([*TOOLS, "no_tool"]), st.floats(0, 1))
        ),
        previous=draw(st.sampled_from([*TOOLS, "retired", None])),
        group=draw(st.sampled_from("abc")),
    )


@given(st.lists(any_step(), min_size=1, max_size=8), st.sampled_from(POLICIES))
def test_a_menu_is_never_empty_and_always_within_the_catalog(steps, policy):
    view = View(results_of(steps).catalogs, policy)
    for each in steps:
        assert set() < set(view.menu(each)) <= set(TOOLS)


@given(st.lists(any_step(), min_size=1, max_size=8))
def test_guaranteed_contested_and_lost_make_n_and_agree_with_the_gates_metrics(steps):
    study = Study(results_of(steps))
    for menu in study.menus:
        assert menu.guaranteed + menu.contested + menu.lost == len(steps)
        assert menu.coverage.hits == len(steps) - menu.lost
        view = View(study.results.catalogs, menu.policy)
        for metric in ("coverage", "coverage_strict", "restriction"):
            assert getattr(menu, metric) == figure(metric, study.steps, view)
