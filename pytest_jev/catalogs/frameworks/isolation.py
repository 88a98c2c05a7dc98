"""Runs an agent's code with no request sent and no trace exported."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module

from pytest_jev.catalogs.frameworks.client_hooks import hook_clients
from pytest_jev.catalogs.frameworks.interception import Incoming, Interception, Outgoing, intercepting


@contextmanager
def isolated(answer: Callable[[Outgoing], Incoming | None] = lambda _: None) -> Iterator[Interception]:
    """Without `answer`, the first request stops the run."""
    hook_clients()
    with without_traces(), intercepting(answer) as interception:
        yield interception


@contextmanager
def without_traces() -> Iterator[None]:
    """Switch off LangSmith, OpenAI's tracing and OpenTelemetry, in this context only."""
    with ExitStack() as stack:
        if "langsmith" in sys.modules or "langchain_core" in sys.modules:
            stack.enter_context(import_module("langsmith").tracing_context(enabled=False))
        tracing = sys.modules.get("agents.tracing")
        if tracing and tracing.get_current_trace() is None:
            stack.enter_context(tracing.trace("routing test", disabled=True))
        if "opentelemetry.trace" in sys.modules:
            trace = sys.modules["opentelemetry.trace"]
            # The default sampler drops the children of a span that is not sampled.
            unsampled = trace.NonRecordingSpan(trace.SpanContext(trace_id=1, span_id=1, is_remote=False))
            stack.enter_context(trace.use_span(unsampled, record_exception=False))
        yield
