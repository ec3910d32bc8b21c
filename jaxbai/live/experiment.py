"""Ask and tell."""

import threading
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from jaxbai.core.checks import require
from jaxbai.core.noise import Bounded, Noise
from jaxbai.core.policy import Policy
from jaxbai.live import gaussian, json_file
from jaxbai.live.answers import checked_answers, checked_batch, clipped
from jaxbai.live.beliefs import beliefs, conclude, estimates
from jaxbai.live.conclusion import Conclusion
from jaxbai.live.config import ExperimentConfig, recorded_arguments
from jaxbai.live.driver import MAX_BATCH, Driver, require_batch
from jaxbai.live.log import ANSWERED, PENDING, Log
from jaxbai.live.request import Request, requests
from jaxbai.live.store import KIND, Store
from jaxbai.numerics.arrays import HostArray
from jaxbai.storage.files import AnyPath, reading

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_LEASE = 3600.0  # seconds


class Experiment:
    """A real selection, run by the same functions as its simulation.

    Answers are held and applied in the order asked, so late ones cannot bias the result.

    Args:
        arms: Their names, or a count.
        rewards: `Bounded(low, high)` or `GaussianNoise(sigma, decay, floor, correlation)`.
        costs: With `Bounded(0, high)`, the goal is the ratio and answers are (reward, cost) pairs.
        tasks: A benchmark for `jb.Race`, which takes them in random order. The best arm is then
            the best on all of them.
        minimize: Whether the lowest mean is the best.

    Example:
        >>> exp = jb.Experiment(jb.Betting(), arms=["a", "b"], rewards=jb.Bounded(0, 1))
        >>> while not exp.done:
        ...     exp.tell({pull.id: {"a": 0.2, "b": 0.9}[pull.arm] for pull in exp.ask()})
        >>> exp.best
        'b'
    """

    def __init__(
        self,
        policy: Policy,
        arms: Any,
        rewards: Noise,
        *,
        costs: Bounded | None = None,
        delta: float = 0.01,
        epsilon: float = 0.0,
        sample_cost: float = 1.0,
        key: Any = 0,
        seed: int = 0,
        tasks: Any = None,
        minimize: bool = False,
    ) -> None:
        config = ExperimentConfig(
            policy,
            arms,
            rewards,
            costs=costs,
            delta=delta,
            epsilon=epsilon,
            sample_cost=sample_cost,
            key=key,
            seed=seed,
            tasks=tasks,
            minimize=minimize,
        )
        self._attach(config, _new_driver(config))

    def _attach(
        self, config: ExperimentConfig, home: Driver | Store, lease: float = DEFAULT_LEASE
    ) -> Self:
        self._config, self._home, self._lease = config, home, lease
        self._lock = threading.RLock()
        self._saved = b""  # the digest of the JSON file that it last wrote or read
        return self

    @classmethod
    def open(
        cls,
        path: AnyPath,
        policy: Policy | None = None,
        arms: Any = None,
        rewards: Noise | None = None,
        *,
        lease: float | None = None,
        **settings: Any,
    ) -> Self:
        """Start or resume an experiment in an SQLite file, which processes can share.

        To resume, the path is enough, with `policy` if it was your own. Any other setting that is
        given must be the file's.

        Args:
            lease: The seconds after which a request that this process took with `ask(n)`, and
                has not answered, is offered again. By default it is as when the file was made,
                and at first an hour.
            settings: The other arguments of `Experiment`.
        """
        require(lease is None or lease >= 0, "lease must be a number of seconds, 0 or more", lease)
        config = None
        if arms is not None or rewards is not None:
            config = ExperimentConfig(policy, arms, rewards, **settings)  # type: ignore[arg-type]
            config.description  # noqa: B018  Tasks that cannot be saved must leave no file.
        store = Store(path, create=config is not None)
        if config and store.settings() is None:
            store.create(_new_driver(config), DEFAULT_LEASE if lease is None else float(lease))
        stored = store.settings()
        with reading(path, KIND):
            if stored is None:
                raise ValueError("it is empty")
            lease = stored["lease"] if lease is None else lease
            arguments = {} if config else recorded_arguments(stored, policy)
        config = config or ExperimentConfig(**arguments | settings)
        if differences := config.differences(stored):
            raise ValueError(
                f"{path} holds an experiment with other settings: {differences}. "
                "Open it by its path alone, or start another under a new name"
            )
        experiment = cls.__new__(cls)._attach(config, store, lease)
        with experiment._session():  # It refuses a damaged file.
            return experiment

    @classmethod
    def load(
        cls, path: AnyPath, policy: Policy | None = None, *, into: AnyPath | None = None
    ) -> Self:
        """Go on from a saved file, by replaying its answers.

        Args:
            policy: It is needed if it was your own.
            into: A new SQLite file to go on in, which `open` then resumes.
        """
        config, log, digest = json_file.load(path, policy)
        driver = Driver(config, log)
        driver.advance()
        store = None if into is None else Store(into, create=True)
        if store and not store.create(driver, DEFAULT_LEASE):
            raise FileExistsError(f"{into} already holds something: import under a new name")
        experiment = cls.__new__(cls)._attach(config, store or driver)
        experiment._saved = digest
        return experiment

    def save(self, path: AnyPath, *, overwrite: bool = False) -> None:
        """Write the settings, requests and answers as JSON. A crash leaves the last good file.

        Unless `overwrite`, it replaces no file but an earlier state of this experiment.
        """
        with self._session() as driver:
            self._saved = json_file.save(path, self._config, driver.log, self._saved, overwrite)

    @contextmanager
    def _session(self, write: bool = False) -> Iterator[Driver]:
        with self._lock:
            if isinstance(self._home, Driver):
                yield self._home
            else:
                with self._home.session(self._config, write) as driver:
                    yield driver

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def ask(self, n: int | None = None) -> list[Request]:
        """The pulls that await an answer. New ones come only when all of these have been told.

        With `n`, up to that many that nobody holds, planned without waiting for earlier answers.
        Each is then held until its lease runs out.
        """
        if n is not None and (not isinstance(n, int | np.integer) or not 0 <= n <= MAX_BATCH):
            raise ValueError(
                f"n must be a whole number of pulls, 0 to {MAX_BATCH:,}; got {n!r:.80}"
            )
        with self._session(write=True) as driver:
            pulls, now = driver.log.pulls, time.time()
            if n is None:
                return requests(self._config, driver.log, driver.offer())
            ids = driver.offer(int(n), lambda ids: pulls["leased_until"][ids] <= now)
            pulls.write(ids, leased_until=now + self._lease)
            return requests(self._config, driver.log, ids)

    def tell(self, answers: Mapping[int, Any]) -> None:
        """Give answers by their pulls' ids, in any order. If one is refused, none is kept."""
        if not hasattr(answers, "items"):
            raise TypeError(f"answers must map pull ids to values; got {answers!r:.80}")
        pairs = list(answers.items())
        with self._changing() as driver:
            ids = self._open_ids(driver.log, [id for id, _ in pairs])
            columns = checked_answers(self._config, ids, [answer for _, answer in pairs])
            driver.log.pulls.write(ids, **columns, state=ANSWERED)

    def cancel(self, id: int | Iterable[int]) -> None:
        """Give up one answer, or several. Why they are lost must not depend on what they would be.

        A race goes on without them, and any other policy asks for fresh pulls in their place.
        """
        with self._changing() as driver:
            driver.cancel(
                self._open_ids(driver.log, list(id) if isinstance(id, Iterable) else [id])
            )

    def observe(self, totals: Mapping[Any, Any]) -> None:
        """Give a batch that you allocated, as `{arm: (count, total)}`, to `jb.Race(batch=n)`.

        A third entry may give the sum of squares. The counts must not depend on its rewards.
        """
        if not self._config.by_totals:
            raise ValueError(
                f"{type(self._config.policy).__name__} takes single answers: "
                "for totals, start the experiment with jb.Race(batch=n)"
            )
        columns = checked_batch(self._config, totals)
        with self._changing() as driver:
            if driver.log.outcome is not None:
                raise self._closed(driver.log)
            driver.add_answered(np.zeros(len(columns["arm"]), int), **columns)

    @contextmanager
    def _changing(self) -> Iterator[Driver]:
        """A session after which the policy gets whatever has become ready."""
        with self._session(write=True) as driver:
            before = driver.log.outcome
            yield driver
            driver.advance()
            outcome = driver.log.outcome
        if before is None and outcome and outcome.withheld:
            warnings.warn(f"no verdict: {outcome.withheld}", RuntimeWarning, stacklevel=4)

    def _open_ids(self, log: Log, given: list[Any]) -> HostArray:
        """Requests that were still out when the experiment ended may be settled afterwards."""
        if log.outcome is None:
            return log.checked_ids(given)
        try:
            require(len(given) > 0 or (log.pulls["state"] == PENDING).any(), "none is out")
            return log.checked_ids(given)
        except ValueError:
            raise self._closed(log) from None

    def _closed(self, log: Log) -> ValueError:
        return ValueError(
            f"the experiment is done, and chose {self._best(log)!r}: it takes no more answers"
        )

    def _best(self, log: Log) -> Any:
        return None if log.outcome is None or log.outcome.withheld else self.arms[log.outcome.arm]

    @property
    def arms(self) -> tuple[Any, ...]:
        return self._config.arms

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that it was started with, as plain data."""
        return deepcopy(self._config.description)

    @property
    def done(self) -> bool:
        with self._session() as driver:
            return driver.log.outcome is not None

    @property
    def best(self) -> Any:
        """The name of the arm chosen: None until it is `done`, or if the verdict is withheld."""
        with self._session() as driver:
            return self._best(driver.log)

    @property
    def statistic(self) -> float:
        """The policy stops when this passes `threshold`. NaN before any step has been applied."""
        with self._session() as driver:
            return float(beliefs(driver).get("statistic", np.nan))

    @property
    def threshold(self) -> float:
        with self._session() as driver:
            return float(beliefs(driver).get("threshold", np.nan))

    @property
    def clipped(self) -> int:
        """How many answers fell outside bounds that clip."""
        with self._session() as driver:
            pulls = driver.log.pulls
            outside = [
                clipped(noise, pulls[name]) != pulls[name]
                for name, noise in self._config.noises.items()
            ]
            single = (pulls["state"] == ANSWERED) & (pulls["count"] == 1)
            return int((np.any(outside, axis=0) & single).sum())

    def conclusion(self) -> Conclusion:
        """What can be said so far. Looking, however often, does not weaken the guarantee."""
        with self._session() as driver:
            return conclude(driver)

    def estimates(self) -> "pd.DataFrame":
        """Each arm's applied pulls, its estimate, and any interval that the rule uses."""
        with self._session() as driver:
            return estimates(driver)

    def allocation(self) -> "pd.Series":
        """Each arm's share of the next batch. Once it is done, the best arm has all of it."""
        import pandas as pd  # slow to import

        with self._session() as driver:
            pulls = driver.next_batch()
        index = pd.Index(self.arms, name="arm")
        return pd.Series(pulls / max(pulls.sum(), 1), index, name="share")

    def pending(self) -> "pd.DataFrame":
        """A row for each request that awaits an answer, by its id. Unlike `ask`, it plans none.

        `held` counts the answers that wait for this one: those of its step and of later steps.
        `lease` is the seconds until it is offered again, and 0 if nobody holds it.
        """
        import pandas as pd

        with self._session() as driver:
            log, ids = driver.log, driver.awaited()
            table = pd.DataFrame(
                [(*each, each.task) for each in requests(self._config, log, ids)],
                columns=["id", "arm", "round", "task"],
            )
            table["held"] = driver.held_behind(ids)
            table["lease"] = (log.pulls["leased_until"][ids] - time.time()).clip(0)
        return table.set_index("id")

    def __repr__(self) -> str:
        with self._session() as driver:
            log, ids = driver.log, driver.awaited()
            state = f"{len(ids):,} pulls await answers"
            if held := driver.held_behind(ids).max(initial=0):
                state += f", {held:,} answers are held"
            if log.outcome is None and (doubt := gaussian.excess_noise(self._config, log)):
                state += f", but {doubt}"
            if log.outcome is not None:
                state = f"done: {log.outcome.withheld or f'{self._best(log)!r} is best'}"
        clipped = f", {count:,} answers clipped" if (count := self.clipped) else ""
        return (
            f"Experiment({self._config.policy}): {state}{clipped}\n"
            f"statistic {self.statistic:.4g}, threshold {self.threshold:.4g}\n{self.estimates()}"
        )


def _new_driver(config: ExperimentConfig) -> Driver:
    steps = int(config.policy.steps_at_once)
    require_batch(steps)  # before any compiling
    driver = Driver(config, Log())
    pulls = int(driver.stepper.wanted.sum())
    if not config.by_totals:  # `observe` takes batches of any size.
        require_batch(steps * pulls)
    return driver
