"""What a baseline keeps of its requests, and the suite that sends them again."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from pytest_jev.base.tools import Catalog
from pytest_jev.cassettes.exchange import Asked, asked_by, short_digest
from pytest_jev.cassettes.replay import NO_SLOT, Job, Playback, ReplayTransport, run_job
from pytest_jev.gate.baseline import Baseline
from pytest_jev.gate.differences import instructions_by_file
from pytest_jev.grading.outcomes import Requests
from pytest_jev.settings.targets import Target
from pytest_jev.suite.labels import label_for
from pytest_jev.suite.loading import Case, Suite


def calls_a_model(target: Target) -> bool:
    endpoints = filter(None, (table.endpoint() for table in target.tables))
    return not all(endpoint.embedded for endpoint in endpoints)


def request_digest(job: Job) -> str | None:
    """Of the job's first request, which is not sent. None if it makes none."""
    return _first_digest(run_job(job, ReplayTransport(NO_SLOT, ())))


def requests_of(
    target: Target,
    cases: Iterable[Case],
    play: Callable[[Case], Playback],
    offered: Callable[[Case], Catalog],
) -> Requests | None:
    """Kept for any model, so that `confirm_flips` works from the day that it is set."""
    models = {name for name, part in target.parts.items() if calls_a_model(part)}
    if not models:
        return None
    catalogs, digests = {}, {}
    for case in cases:
        digest = target.of_agent(case.agent).router in models and _first_digest(play(case))
        if digest:
            catalogs[case.catalog_key] = offered(case)
            digests[case.id] = digest
    return Requests(catalogs=catalogs, digests=digests)


def _first_digest(playback: Playback) -> str | None:
    if not playback.requests:
        return None
    return digest_of(asked_by(playback.requests[0]))


def digest_of(asked: Asked) -> str:
    """As a baseline holds it."""
    return short_digest(asked.method, asked.url, asked.digest, length=12)


def accepted_offer(case: Case, baseline: Baseline) -> Catalog | None:
    """All the tools that the baseline offered this step."""
    step = baseline.steps.get(case.id)
    if step is None or baseline.requests is None:
        return None
    return baseline.requests.catalogs.get(step.catalog)


def as_accepted(suite: Suite, baseline: Baseline) -> Suite:
    """Today's steps, with the catalogs and instructions that they had in the baseline."""
    assert baseline.results and baseline.requests
    own = {}
    for key in baseline.requests.catalogs.keys() & baseline.results.catalogs:
        catalog = baseline.requests.catalogs[key]
        beside = {tool.name for tool in baseline.results.catalogs[key].tools if tool.neighbour}
        own[key] = replace(catalog, tools=tuple(tool for tool in catalog if tool.name not in beside))

    def earlier(case: Case) -> Case:
        step = baseline.steps.get(case.id)
        if step is None or step.catalog not in own:
            return case
        label = label_for(case.step, case.run, own[step.catalog], suite.settings.renames)
        return replace(case, catalog=own[step.catalog], label=label)

    files, instructions = {}, instructions_by_file(baseline.results)
    for file, cases in suite.files.items():
        context = instructions.get(file, suite.logged_context(file))
        if context != suite.context(file) and cases:
            run = replace(cases[0].run, context=context or None)
            cases = tuple(replace(case, run=run) for case in cases)
        files[file] = tuple(map(earlier, cases))
    return replace(suite, files=files)
