"""Running independent tasks, here or on the user's executor."""

import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future

Task = TypeVar("Task")
Answer = TypeVar("Answer")

_IN_FLIGHT = 64
_QUIET_SECONDS = 2.0


def run_tasks(
    function: Callable[[Task], Answer],
    tasks: Sequence[Task],
    executor: "Executor | None" = None,
    progress: str | None = None,
) -> Iterator[Answer]:
    """`function` of each task, in order. With a `progress` label, a long run reports on stderr.

    So that answers do not depend on the workers, split the work by the data alone and give each
    task its own seed. `function` must pickle: a module-level function or a partial of one.
    """
    answers = map(function, tasks) if executor is None else _submit(function, tasks, executor)
    shown, reported = time.monotonic(), False
    for done, answer in enumerate(answers, start=1):
        last = done == len(tasks)
        if progress and (reported if last else time.monotonic() - shown > _QUIET_SECONDS):
            end = "\n" if last else ""
            print(f"\r{progress}: {done / len(tasks):.0%}", end=end, file=sys.stderr, flush=True)
            shown, reported = time.monotonic(), True
        yield answer


def _submit(
    function: Callable[[Task], Answer], tasks: Sequence[Task], executor: "Executor"
) -> Iterator[Answer]:
    pending: deque[Future[Answer]] = deque()
    for task in tasks:
        pending.append(executor.submit(function, task))
        if len(pending) >= _IN_FLIGHT:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
