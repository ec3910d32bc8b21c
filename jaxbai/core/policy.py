"""The policy protocol: what the simulator and a live experiment both call."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.ad_checkpoint import checkpoint_name

from jaxbai.core.bandit import Observation
from jaxbai.core.checks import as_numbers, require
from jaxbai.core.problem import Problem
from jaxbai.numerics.arrays import Array, is_traced
from jaxbai.numerics.tree import T, Tree, field_specs, map_with_specs

# Up to here, writing every arm under a mask is faster than scattering a few.
MASKED_ARMS = 12
SELDOM = "seldom"  # The name on a branch's results that tells the engine so.


class Clock(NamedTuple):
    """How many steps have been taken, the round of the last, and how many pulls they made."""

    step: Array
    round: Array
    samples: Array

    def after(self, pull: "Pull") -> "Clock":
        return Clock(self.step + 1, pull.round, self.samples + pull.mask.sum(dtype=jnp.int32))


class Pull(NamedTuple):
    """One step's pulls, all in one round.

    Attributes:
        round: An integer from 1 up, and never before the last step's.
        mask: Which entries are pulled.
        arms: The distinct arms that the entries stand for, or None for the whole arm axis.
    """

    round: Array
    mask: Array
    arms: Array = None

    @classmethod
    def of(cls, round: Array, *arms: Array) -> "Pull":
        """Pull these distinct arms."""
        return cls(round, jnp.ones(len(arms), bool), jnp.stack(arms))

    def take(self, tree: T) -> T:
        """A `Tree` with its per-arm fields lined up with the entries."""
        if self.arms is None:
            return tree

        def take(spec: dict[str, Any], leaf: Array) -> Array:
            if not spec.get("per_arm") or leaf.shape[-1] == 1:
                return leaf
            return leaf.at[..., self.arms].get(**IN_BOUNDS)

        return map_with_specs(take, tree)

    def put(self, tree: T, revised: T) -> T:
        """Undo `take`: pulled arms get their revised values, and other arms keep theirs."""

        def put(spec: dict[str, Any], old: Array, new: Array) -> Array:
            if not spec.get("per_arm"):
                return new
            if self.arms is None or old.shape[-1] <= MASKED_ARMS:
                dense, new = self.spread(old.shape[-1], new)
                return jnp.where(dense.mask, new, old)
            targets = jnp.where(self.mask, self.arms, old.shape[-1])
            return old.at[..., targets].set(new, mode="drop", wrap_negative_indices=False)

        return map_with_specs(put, tree, revised)

    def spread(self, n_arms: int, values: T) -> tuple["Pull", T]:
        """The same pulls, and arrays lined up with them, over the whole arm axis."""
        if self.arms is None:
            return self, values
        targets = jnp.where(self.mask, self.arms, -1)

        def spread(entries: Array) -> Array:
            dense = jnp.zeros(n_arms, entries.dtype)
            for entry in range(len(targets)):
                dense = jnp.where(
                    jnp.arange(n_arms) == targets[entry], entries[..., entry, None], dense
                )
            return dense

        return Pull(self.round, spread(jnp.ones_like(self.mask))), jax.tree.map(spread, values)


class Report(NamedTuple):
    """What a policy believes, for people to read. It plays no part in the run.

    Attributes:
        estimate: Each arm's estimated mean or ratio.
        statistic, threshold: The policy stops when the first passes the second.
        lower, upper: The intervals that its rule compares, if it has any; NaN for a dropped arm.
    """

    estimate: Array
    statistic: Array
    threshold: Array
    lower: Array = None
    upper: Array = None

    def mapped(self, function: Callable[[Array], Array]) -> "Report":
        """The report with `function` applied to the estimates and the bounds."""
        estimate, lower, upper = jax.tree.map(function, (self.estimate, self.lower, self.upper))
        return self._replace(estimate=estimate, lower=lower, upper=upper)


IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class Policy(Tree):
    """Hyperparameters as fields, and pure functions of one run.

    A step is `decide`, then `select`, then `update`. See docs/writing-a-policy.md.
    """

    goals: ClassVar[tuple[str, ...]] = ("mean",)  # or "ratio", or both
    honours_epsilon: ClassVar[bool] = False
    # Whether an arm left out of a step plays no further part, until `recalls` says so.
    # The engine then stops carrying it, so the state's per-arm fields must be marked.
    narrows: ClassVar[bool] = False

    def __post_init__(self) -> None:
        for name, spec in field_specs(type(self)).items():
            value = getattr(self, name)
            if spec.get("static") or value is None or isinstance(value, Tree):
                continue
            if isinstance(value, str) or callable(value):
                raise TypeError(
                    f"{name} must be a number or an array of numbers, "
                    f"unless declared with jb.field(static=True); got {value!r}"
                )
            if not isinstance(value, int | float):
                vars(self)[name] = as_numbers(name, value, dtype=None)
        self.check_fields()

    def check_fields(self) -> None:
        for name, spec in field_specs(type(self)).items():
            value, minimum = getattr(self, name), spec.get("minimum")
            if value is not None and minimum is not None:
                holds = (value >= minimum) & (value < np.inf)
                require(holds, f"{name} must be finite and at least {minimum:g}", value)

    def check(self, problem: Problem) -> None:
        """Refuse, through `jb.require`, a problem that the guarantee does not cover.

        Like `prepare`, it runs once on the host, and sees the whole batch.
        """
        self.check_fields()
        goal = "mean" if problem.costs is None else "ratio"
        if goal not in self.goals:
            raise ValueError(
                f"{type(self).__name__} finds the best {self.goals[0]}, but these arms have "
                f"{'no ' * (goal == 'mean')}costs; "
                + ("jb.Betting" if goal == "ratio" else "jb.PacedElimination")
                + " would fit"
            )
        if not self.honours_epsilon:
            message = f"{type(self).__name__} has no rule for epsilon, so epsilon must be 0"
            require(problem.epsilon == 0, message, problem.epsilon)

    def prepare(self, problem: Problem) -> Self:
        """This policy with the defaults that depend on the problem filled in."""
        return self

    def init(self, problem: Problem) -> Any:
        """The state before the first pull: any pytree of arrays."""
        raise NotImplementedError

    def select(self, problem: Problem, state: Any, clock: Clock, u: Array) -> Pull:
        """The next pulls. `u` is a fresh uniform number, for policies that randomise."""
        raise NotImplementedError

    def update(
        self, problem: Problem, state: Any, clock: Clock, pull: Pull, observation: Observation
    ) -> Any:
        """The state after `pull`, which `clock` already counts."""
        raise NotImplementedError

    def decide(self, problem: Problem, state: Any, clock: Clock) -> tuple[Array, Array]:
        """Whether to stop, and the arm to name if so. It is asked before the first pull too."""
        raise NotImplementedError

    def expect(self, problem: Problem, state: Any, clock: Clock, pull: Pull) -> Any:
        """The state to select from while `pull` is unanswered, which lets a batch vary."""
        return state

    def report(self, problem: Problem, state: Any, clock: Clock, pull: Pull) -> Report | None:
        """What to show after the update for `pull`, in traces and live experiments."""
        return None

    def recalls(self, problem: Problem, state: Any, clock: Clock) -> Array:
        """Whether a policy that `narrows` needs every arm back for the next step."""
        return False

    @property
    def steps_at_once(self) -> Array:
        """How many steps a live experiment asks for before it needs their answers."""
        return 1

    @property
    def may_recall(self) -> bool:
        return type(self).recalls is not Policy.recalls


def where_needed(
    needed: Array, compute: Callable[[], T], otherwise: Callable[[], T], seldom: bool = False
) -> T:
    """A rare branch. `run` skips it whenever none of the runs that step together needs it.

    If it is costly and only a few of them need it at once, `seldom` has those take it one by one.
    """
    if not is_traced(needed):
        return compute() if needed else otherwise()
    marked = (lambda: checkpoint_name(compute(), SELDOM)) if seldom else compute
    return jax.lax.cond(needed, marked, otherwise)
