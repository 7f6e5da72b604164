"""Running independent tasks, here or on the user's executor."""

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

from tcal.core import InputError

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Task = TypeVar("Task")
Answer = TypeVar("Answer")

_IN_FLIGHT = 64
_QUIET_SECONDS = 2.0
_NOTEBOOKS = ("ipykernel", "marimo")


def run_tasks(
    function: Callable[[Task], Answer],
    tasks: Sequence[Task],
    executor: "Executor | None" = None,
    progress: str | None = None,
) -> Iterator[Answer]:
    """`function` of each task, in order. With a `progress` label, a long run shows its progress.

    So that answers do not depend on the workers, split the work by the data alone and give each
    task its own seed. `function` must pickle: a module-level function or a partial of one.
    """
    answers = map(function, tasks) if executor is None else _submit(function, tasks, executor)
    progress = progress if progress and _is_watched() else None
    shown, reported = time.monotonic(), False
    for done, answer in enumerate(answers, start=1):
        last = done == len(tasks)
        if progress and (reported if last else time.monotonic() - shown > _QUIET_SECONDS):
            end = "\n" if last else ""
            print(f"\r{progress}: {done / len(tasks):.0%}", end=end, file=sys.stderr, flush=True)
            shown, reported = time.monotonic(), True
        yield answer


def _is_watched() -> bool:
    """Whether standard error is a terminal or a notebook, and progress is not switched off."""
    if os.environ.get("TCAL_PROGRESS") == "0":
        return False
    if type(sys.stderr).__module__.startswith(_NOTEBOOKS):
        return True
    try:
        return sys.stderr.isatty()
    except (AttributeError, ValueError):  # absent, closed, or a logger's stand-in
        return False


def _submit(
    function: Callable[[Task], Answer], tasks: Sequence[Task], executor: "Executor"
) -> Iterator[Answer]:
    _require_sendable((function, tasks[:1]), executor)
    pending: deque[Future[Answer]] = deque()
    try:
        for task in tasks:
            pending.append(executor.submit(function, task))
            if len(pending) >= _IN_FLIGHT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:  # after an error or Ctrl-C, nobody waits for these
            future.cancel()


def _require_sendable(work: object, executor: "Executor") -> None:
    import pickle
    from concurrent.futures import ProcessPoolExecutor

    if not isinstance(executor, ProcessPoolExecutor):
        return
    try:
        pickle.dumps(work, protocol=5, buffer_callback=lambda _: None)  # copies no arrays
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            f"A process pool cannot be sent this work: {error}. In place of a lambda or a local "
            "function, define one with def at the top of a module, or use a ThreadPoolExecutor."
        ) from None
