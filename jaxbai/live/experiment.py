"""Ask and tell."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import jax
import numpy as np

from jaxbai.core.noise import Bounded, Noise
from jaxbai.core.policy import Policy, Report
from jaxbai.core.units import Units
from jaxbai.live import file
from jaxbai.live.config import ExperimentConfig
from jaxbai.live.ledger import Ledger
from jaxbai.live.stepper import Step
from jaxbai.storage.describing import digest, rebuild
from jaxbai.storage.files import AnyPath, reading

if TYPE_CHECKING:
    import pandas as pd

MAX_BATCH = 1_000_000  # steps asked for at once
MAX_IDLE = 10_000  # steps in a row that pull nothing
_SETTINGS = ("arms", "rewards", "costs", "delta", "epsilon", "sample_cost", "key", "seed")


class Request(NamedTuple):
    """Measure this arm in this round, and `tell` the answer under this id."""

    id: int
    arm: Any
    round: int


class Experiment:
    """A real selection, run by the same functions as its simulation.

    Answers are held and applied in the order asked, so late ones cannot bias the result.

    Args:
        arms: Their names, or a count.
        rewards: `Bounded(low, high)` or `GaussianNoise(sigma, decay)`.
        costs: With `Bounded(0, high)`, the goal is the ratio and answers are (reward, cost) pairs.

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
    ) -> None:
        self._config = ExperimentConfig(
            policy,
            arms,
            rewards,
            costs,
            key,
            seed,
            delta=delta,
            epsilon=epsilon,
            sample_cost=sample_cost,
        )
        if policy.steps_at_once > MAX_BATCH:
            raise ValueError(
                f"a live batch holds at most {MAX_BATCH:,} steps; got {policy.steps_at_once}"
            )
        self._ledger = Ledger()
        self._offset = self._config.offset(None)
        self._stepper = self._config.start(self._offset)
        self._heard: set[int] = set()
        self._highest_first: float | None = None

    @property
    def arms(self) -> tuple[Any, ...]:
        return self._config.arms

    @property
    def done(self) -> bool:
        return self._ledger.best is not None

    @property
    def best(self) -> Any:
        """The name of the arm chosen, or None until the experiment is `done`."""
        return None if self._ledger.best is None else self.arms[self._ledger.best]

    def ask(self) -> list[Request]:
        """The pulls that await an answer. New ones come only when all of these have been told."""
        ledger = self._ledger
        planned = 0
        while not self.done and not ledger.waiting:  # A step may pull nothing.
            if planned >= MAX_IDLE:
                raise RuntimeError(
                    f"{type(self._config.policy).__name__} has neither pulled nor stopped in "
                    f"{planned:,} steps; to wait, a policy gives a later round"
                )
            steps = self._stepper.plan(int(self._config.policy.steps_at_once))
            planned += len(steps)
            ledger.add(steps)
            self._apply()
        return [
            Request(id, self.arms[entry.arm], entry.round) for id, entry in ledger.waiting.items()
        ]

    def tell(self, answers: Mapping[int, Any]) -> None:
        """Give answers by their pulls' ids, in any order. If one is refused, none is kept."""
        if self.done:
            raise ValueError(
                f"the experiment is done, and chose {self.best!r}: it takes no more answers"
            )
        if not hasattr(answers, "items"):
            raise TypeError(f"answers must map pull ids to values; got {answers!r:.80}")
        checked = {}
        for id, answer in answers.items():
            self._ledger.require_waiting(id)
            if id in checked:
                raise ValueError(f"pull {id} is answered twice")
            try:
                checked[id] = self._config.checked(answer)
            except (TypeError, ValueError) as error:
                raise type(error)(f"pull {id}: {error}") from None
        self._ledger.answer(checked)
        self._apply()

    def _apply(self) -> None:
        """Feed the policy every step whose answers, and all earlier ones, are in."""
        steps = self._ledger.ready()
        if not steps:
            return
        heard, highest_first = self._first_answers(steps)
        offset, stepper, replay = self._config.offset(highest_first), self._stepper, steps
        if offset != self._offset:  # Start again, with the rewards centred anew.
            stepper, replay = self._config.start(offset), self._ledger.applied + steps
        centred = [
            step._replace(answers=self._config.clipped(step.answers) - offset) for step in replay
        ]
        self._stepper = stepper.after(centred)
        self._offset, self._highest_first = offset, highest_first
        self._heard |= heard
        self._ledger.mark_applied(steps, self._stepper.best)

    def _first_answers(self, steps: list[Step]) -> tuple[set[int], float | None]:
        """The arms that these steps hear from first, and the highest first reward of any arm."""
        heard: set[int] = set()
        highest = self._highest_first
        for step in steps if len(self._heard) < len(self.arms) else ():
            for arm, (reward, *_) in zip(step.arms, step.answers, strict=True):
                if arm not in self._heard and arm not in heard:
                    heard.add(arm)
                    highest = reward if highest is None else max(highest, reward)
        return heard, highest

    @property
    def _report(self) -> Report | None:
        report = self._stepper.report()
        return report and Units(self._offset).report_for_user(jax.tree.map(np.float64, report))

    @property
    def statistic(self) -> float:
        """The policy stops when this passes `threshold`. NaN before any step has been applied."""
        return float(report.statistic) if (report := self._report) else np.nan

    @property
    def threshold(self) -> float:
        return float(report.threshold) if (report := self._report) else np.nan

    @property
    def clipped(self) -> int:
        """How many answers fell outside bounds that clip."""
        answers = [entry.answer for entry in self._ledger.entries if entry.answer is not None]
        inside = self._config.clipped(answers)
        return int((inside != np.reshape(answers, inside.shape)).any(1).sum())

    def estimates(self) -> "pd.DataFrame":
        """Each arm's applied pulls, its estimate, and any interval that the rule uses."""
        import pandas as pd  # slow to import

        pulled = [arm for step in self._ledger.applied for arm in step.arms]
        columns = {
            "pulls": np.bincount(np.array(pulled, int), minlength=len(self.arms)),
            "estimate": np.nan,
        }
        if report := self._report:
            named = {"estimate": report.estimate, "lower": report.lower, "upper": report.upper}
            columns |= {name: values for name, values in named.items() if values is not None}
        return pd.DataFrame(columns, pd.Index(self.arms, name="arm"))

    def __repr__(self) -> str:
        state = (
            f"done: {self.best!r} is best"
            if self.done
            else f"{len(self._ledger.waiting):,} pulls await answers"
        )
        clipped = f", {count:,} answers clipped" if (count := self.clipped) else ""
        return (
            f"Experiment({self._config.policy}): {state}{clipped}\n"
            f"statistic {self.statistic:.4g}, threshold {self.threshold:.4g}\n{self.estimates()}"
        )

    def save(self, path: AnyPath) -> None:
        """Write the settings, requests and answers as JSON. A crash leaves the last good file."""
        file.write(path, self._config, self._ledger)

    @classmethod
    def load(cls, path: AnyPath, policy: Policy | None = None) -> Self:
        """Go on from a saved file, by replaying its answers. Pass `policy` if it was your own."""
        with reading(path, "experiment"):
            content = file.read(path)
            policy = rebuild(content["policy"]) if policy is None else policy
            experiment = cls(policy, **{name: rebuild(content[name]) for name in _SETTINGS})
            given = experiment._config.description()["policy"]
            if digest(given) != digest(content["policy"]):
                raise ValueError(f"it was run with {content['policy']}, not {given}")
            experiment._ledger = file.ledger_of(content, experiment._config)
            experiment._apply()
            # What was decided stands, whatever the rule has become.
            if content["best"] is not None:
                experiment._ledger.best = experiment.arms.index(content["best"])
        return experiment
