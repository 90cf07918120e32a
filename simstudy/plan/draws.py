"""The draws that are made while a study is planned. Those of a user's generator are isolated."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from simstudy.data import Batch, Schema
from simstudy.errors import InputError
from simstudy.interfaces import Sampler
from simstudy.plan.provenance import Provenance
from simstudy.plugins.isolation import CallError, Isolation
from simstudy.plugins.keys.reach import Name
from simstudy.plugins.keys.recorder import Reads, Recorder
from simstudy.plugins.lifting import FunctionSampler
from simstudy.plugins.origin import is_built_in
from simstudy.streams import Streams

#: A generator is refused if it fails on this many replicates before any success ...
_MOST_FAILURES = 20
#: ... or crashes or runs out of time on this many, since each of those is slow.
_MOST_PROCESS_ENDS = 5


def learn_columns(
    sampler: FunctionSampler, n: int | None, streams: Streams, isolation: Isolation
) -> None:
    """Call a generator that is a function, which states its columns and truths in no other way."""
    if n is None:
        raise InputError('the study needs "sample_sizes"')
    failures: list[CallError] = []
    while not _is_hopeless(failures):
        replicate = streams.over([len(failures) + 1])
        try:
            schema, truth_names = isolation.call(partial(_description, sampler, n, replicate))
        except CallError as failure:
            failures.append(failure)
        else:
            sampler.learn(schema, truth_names)
            return
    last = failures[-1]
    cause = f"it fails on each of its first {len(failures)} replicates: {last.cause}"
    raise last.input_error or InputError(cause) from last


def _is_hopeless(failures: Sequence[CallError]) -> bool:
    process_ends = sum(failure.ended_process for failure in failures)
    return len(failures) == _MOST_FAILURES or process_ends == _MOST_PROCESS_ENDS


def _description(sampler: Sampler, n: int, streams: Streams) -> tuple[Schema, tuple[str, ...]]:
    batch = sampler.draw(n, streams)[0]
    return batch.schema, tuple(batch.truths)


@contextmanager
def refusing_exit() -> Iterator[None]:
    """A generator that exits while it is prepared would end the command as if all were well."""
    try:
        yield
    except SystemExit as error:
        raise InputError(f"it exits while it is being prepared: {error!r}") from error


def draw_table(
    sampler: Sampler, n: int, streams: Streams, isolation: Isolation, provenance: Provenance
) -> Batch:
    """The one data set that another generator takes for its table, and can't do without."""
    if is_built_in(sampler):
        return sampler.draw(n, streams)[0]
    functions = frozenset(provenance.reach.functions)
    try:
        batch, reads = isolation.call(partial(_recorded_draw, sampler, n, streams, functions))
    except CallError as failure:
        cause = f"it fails to draw the table: {failure.cause}"
        raise failure.input_error or InputError(cause) from failure
    provenance.take(reads)
    return batch


def _recorded_draw(
    sampler: Sampler, n: int, streams: Streams, functions: Collection[Name]
) -> tuple[Batch, Reads]:
    """No worker makes this draw again, so what it reads must be recorded here."""
    recorder = Recorder(functions, Path.cwd())
    with recorder.on():
        batch = sampler.draw(n, streams)[0]
    return batch, recorder.take()
