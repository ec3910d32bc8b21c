"""The best of some arms, in one call."""

import threading
from collections.abc import Callable
from typing import Any

from tqdm import tqdm

from jaxbai.core.checks import as_numbers, require_whole
from jaxbai.core.noise import Noise
from jaxbai.core.policy import Policy
from jaxbai.live.conclusion import Conclusion
from jaxbai.live.request import Request
from jaxbai.live.selection import Selection
from jaxbai.numerics.arrays import HostArray
from jaxbai.policies import Race
from jaxbai.simulation.batch import progress_bar
from jaxbai.storage.files import AnyPath

MAX_WORKERS = 1024


def select(
    evaluate: Callable[[Any, Any], Any],
    arms: Any,
    rewards: Noise | None = None,
    *,
    tasks: Any = None,
    minimize: bool = False,
    delta: float = 0.01,
    epsilon: float = 0.0,
    budget: int | None = None,
    workers: int = 1,
    policy: Policy | None = None,
    key: Any = 0,
    progress: bool | None = None,
    path: AnyPath | None = None,
) -> Conclusion:
    """Call `evaluate(arm, task)` until the best arm is certified, or the budget is spent.

    Ctrl-C or an exception waits for the calls under way, and is then raised with the attributes
    `conclusion` and `experiment`, which hold every finished answer.

    Args:
        arms: Their names, or a count.
        rewards: What you know of the scores, on which the guarantee rests: `Bounded(low, high)`,
            `GaussianNoise(sigma)`, or `GaussianNoise()` if sigma is unknown. It is required.
        tasks: A benchmark, on all of which the best arm is the best. Without it the tasks are
            0, 1, 2, …, to use as seeds.
        epsilon: How much worse than the best an arm may be and still be named.
        budget: The most calls to make, those that `path` already holds included.
        workers: How many threads call at once. One worker is the calling thread.
        policy: By default `jb.Race()`.
        key: It sets the order of the tasks, and breaks ties.
        progress: Whether to show a bar. By default, only in a terminal or a notebook.
        path: A file for `Experiment.open`, which keeps each answer. The same call resumes from it.

    Example:
        >>> def evaluate(arm, task):
        ...     return {"small": task % 3 == 0, "large": task % 3 < 2}[arm]
        >>> jb.select(evaluate, ["small", "large"], jb.Bounded(0, 1), tasks=range(300)).best
        'large'
    """
    if not callable(evaluate):
        raise TypeError(f"evaluate must be a function of (arm, task); got {evaluate!r:.80}")
    require_whole("workers", as_numbers("workers", workers), 1, MAX_WORKERS)
    if budget is not None:
        require_whole("budget", as_numbers("budget", budget), 1)
    settings: dict[str, Any] = {
        "policy": Race() if policy is None else policy,
        "arms": arms,
        "rewards": rewards,
        "tasks": tasks,
        "minimize": minimize,
        "delta": delta,
        "epsilon": epsilon,
        "key": key,
    }
    selection = Selection(**settings) if path is None else Selection.open(path, **settings)
    done_before = selection.start(int(workers), None if budget is None else int(budget))
    with progress_bar(budget or 0, progress) as bar:
        bar.unit, bar.n = " calls", done_before
        if progress:  # It is on show already.
            bar.refresh()
        calls = Calls(evaluate, selection, bar)
        try:
            calls.make(int(workers))
        except BaseException as error:
            conclusion = selection.conclusion()
            vars(error).update(conclusion=conclusion, experiment=selection)
            error.add_note(f"The exception's .conclusion has the selection so far:\n{conclusion}")
            raise
    return selection.conclusion()


class Calls:
    """Workers that each record an answer and take the next pull, with no thread in between."""

    def __init__(
        self, evaluate: Callable[[Any, Any], Any], selection: Selection, bar: tqdm
    ) -> None:
        self._evaluate, self._selection, self._bar = evaluate, selection, bar
        self._changed = threading.Condition()
        self._running: set[int] = set()
        self._unrecorded: dict[int, dict[str, HostArray]] = {}
        self._errors: list[BaseException] = []

    def make(self, workers: int) -> None:
        if workers == 1:
            self._work()
        else:
            self._work_in_threads(workers)
        with self._changed:
            if self._unrecorded:  # Ctrl-C came while they were being recorded.
                self._selection.exchange(self._unrecorded, None)
        if self._errors:
            raise self._errors[0]

    def _work_in_threads(self, workers: int) -> None:
        ended = [threading.Event() for _ in range(workers)]
        started = 0
        try:
            for event in ended:
                threading.Thread(target=self._work, args=(event,), daemon=True).start()
                started += 1
            _wait_for(ended)
        except BaseException as error:
            self._errors.append(error)
            _wait_for(ended[:started])  # A second Ctrl-C gives up on them.

    def _work(self, ended: threading.Event | None = None) -> None:
        try:
            while request := self._next():
                answer = self._evaluate(request.arm, request.task)
                self._unrecorded[request.id] = self._selection.checked(request, answer)
        except BaseException as error:
            self._errors.append(error)
        with self._changed:
            self._changed.notify_all()
        if ended is not None:
            ended.set()

    def _next(self) -> Request | None:
        """Record what has finished, and wait for a pull to make; None once there will be none."""
        with self._changed:
            while True:
                answers = self._unrecorded.copy()
                self._running.difference_update(answers)
                request = self._selection.exchange(answers, None if self._errors else self._running)
                for id in answers:
                    del self._unrecorded[id]
                if left := self._selection.arms_left:
                    self._bar.set_postfix_str(f"{left:,} arms left", refresh=False)
                self._bar.update(len(answers))
                if request is not None:
                    self._running.add(request.id)
                    self._changed.notify()  # There may be more.
                    return request
                if self._errors or not self._running:
                    return None
                self._changed.wait()


def _wait_for(events: list[threading.Event]) -> None:
    for event in events:
        while not event.wait(0.2):  # On Windows, Ctrl-C does not end a wait.
            pass
