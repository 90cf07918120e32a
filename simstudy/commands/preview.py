"""Resolving a study without running it, for `check`, `estimate`, `sample` and `save`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator

from simstudy.commands.results import results_folder
from simstudy.errors import InputError
from simstudy.monitor import Monitor
from simstudy.plan.resolver import Resolver
from simstudy.results.folder import check_ours
from simstudy.spec.context import StudyContext


@contextlib.contextmanager
def resolver_for(
    context: StudyContext, monitor: Monitor, results: str | os.PathLike[str] | None = None
) -> Iterator[Resolver]:
    """A resolver that shares fitted generators with the study's results folder.

    A default folder that holds other files is left alone, and one that is named is refused.
    """
    folder, scratch = results_folder(context.path, results)
    may_write = True
    try:
        check_ours(folder)
    except InputError:
        if results is not None:
            raise
        may_write = False
    with scratch or contextlib.nullcontext():
        yield Resolver(context, folder if may_write else None, monitor)
