"""Long runs: tasks in order, on this process, on several, or on a Dask cluster, with a journal to resume from."""

import hashlib
import json
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from navmatch.core.errors import InputError, MissingExtraError, NavmatchError, OutputError
from navmatch.io.output import describe

Task = TypeVar("Task")
Result = dict[str, Any]
AHEAD = 4  # tasks waiting for each worker


class Journal:
    """Finished results, one a line. A line that a crash cut short is passed over, and its task runs again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.done: dict[str, Result] = {}
        for line in path.read_bytes().splitlines() if path.is_file() else []:
            with suppress(ValueError, TypeError):
                key, result = json.loads(line)
                self.done[key] = result

    def add(self, key: str, result: Result) -> None:
        try:
            with self.path.open("a", encoding="ascii") as file:
                file.write("\n" + json.dumps([key, result]))
        except OSError as error:
            raise OutputError(f"{self.path}: cannot be written: {describe(error)}") from error


def fingerprint(value: object, files: Iterable[Path | None] = ()) -> str:
    """A key that changes when a task, or a file that it reads, does."""
    states = [(path.stat().st_size, path.stat().st_mtime_ns) for path in files if path and os.path.exists(path)]
    return hashlib.sha256(ascii((value, states)).encode()).hexdigest()[:24]


def run_all(
    function: Callable[[Task], Result],
    tasks: Iterable[tuple[str, Task]],
    jobs: int = 1,
    scheduler: str | None = None,
    journal: Journal | None = None,
) -> Iterator[Result]:
    """The result of each (key, task), in order. Results with an "error" are not kept, so they are tried again."""
    waiting: deque[tuple[str, Future[Result] | Result]] = deque()
    done = journal.done if journal else {}

    def finished() -> Result:
        key, pending = waiting.popleft()
        result = pending.result() if isinstance(pending, Future) else pending
        if journal and key not in done and "error" not in result:
            journal.add(key, result)
        return result

    with _executor(jobs, scheduler) as (executor, workers):
        for key, task in tasks:
            waiting.append((key, done.get(key) or (executor.submit(function, task) if executor else function(task))))
            while len(waiting) > AHEAD * workers:
                yield finished()
        while waiting:
            yield finished()


@contextmanager
def _executor(jobs: int, scheduler: str | None) -> Iterator[tuple[Executor | None, int]]:
    if scheduler:
        try:
            from distributed import Client
        except ModuleNotFoundError as error:
            raise MissingExtraError("--scheduler", "cluster") from error
        try:
            client = Client(scheduler, timeout=10, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"--scheduler: no Dask scheduler answers at {scheduler}") from error
        with client:
            yield client.get_executor(pure=False), max(1, sum(client.nthreads().values()))
    elif jobs > 1:
        pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker)
        try:
            yield pool, jobs
        except BrokenExecutor as error:
            raise NavmatchError("a worker was killed, perhaps for lack of memory; use fewer --jobs") from error
        finally:
            pool.shutdown(cancel_futures=True)
    else:
        yield None, 0


def _start_worker() -> None:
    """Leave Ctrl-C to the parent, and end when it does, however it does."""

    def follow() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow, daemon=True).start()
