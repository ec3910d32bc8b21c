"""The policies and bandits that tuning covers."""

import jax
import jax.numpy as jnp

from jaxbai.bandits import Gaussian
from jaxbai.core.bandit import Bandit
from jaxbai.core.checks import require
from jaxbai.core.job import Job
from jaxbai.core.policy import Policy
from jaxbai.core.pull import Clock, Observation
from jaxbai.numerics.arrays import Array, PyTree
from jaxbai.numerics.sums import Sum
from jaxbai.policies import WTCS, Elimination, PacedElimination
from jaxbai.tuning.instances import example_run

WHAT_CAN_BE_TUNED = (
    "what can be tuned: PSWSE (period, wait), WTCS (wait, duration), "
    "PacedElimination (pace, wait), and fields of your own jb.Elimination that "
    "are declared with jb.field(tunable=True)"
)


def require_tunable(policy: Policy, bandit: Bandit) -> None:
    if not isinstance(policy, Elimination | WTCS):
        name = type(policy).__name__ if isinstance(policy, Policy) else f"{policy!r:.80}"
        raise TypeError(f"{name} has no surrogate; {WHAT_CAN_BE_TUNED}")
    if type(bandit) is not Gaussian:  # A subclass may sample in any way.
        raise TypeError(f"tuning needs a jb.Gaussian bandit; got {type(bandit).__name__}")
    if isinstance(policy, WTCS):
        _require_built_in_steps(policy, "the formulas for the cost and error of WTCS would ignore")


def require_surrogate(job: Job) -> None:
    """Refuse a user's elimination policy whose cost the surrogate would get wrong."""
    policy, name = job.setup.policy, type(job.setup.policy).__name__
    if not isinstance(policy, Elimination) or is_built_in(type(policy)):
        return
    _require_built_in_steps(
        policy,
        "the surrogate calls only interval, start, absorb, radius and margin. Write the policy "
        "with those, or use tuning.grid, since `surrogate` and `tune` would ignore",
    )
    if any(
        getattr(type(policy), x) is not getattr(PacedElimination, x) for x in ("start", "absorb")
    ):
        correlation = job.setup.problem.rewards.correlation
        message = f"the surrogate of {name} needs correlation=0; tuning.grid takes any"
        require(correlation == 0, message, correlation)


def require_mergeable_steps(job: Job) -> None:
    """Refuse a user's `absorb` for which two steps at once differ from two in turn."""
    if not isinstance(job.setup.policy, Elimination) or is_built_in(job.setup.policy.absorb):
        return
    setup = example_run(job)
    policy, problem = setup.policy, setup.problem
    assert isinstance(policy, Elimination)

    def absorb(statistics: PyTree, step: int, reward: float, repeats: int) -> PyTree:
        clock = Clock(*jnp.array([step, 1000, step * problem.n_arms], jnp.int32))
        rewards = jnp.broadcast_to(reward * problem.rewards.sigma, problem.n_arms)
        return policy.absorb(problem, statistics, clock, Observation(rewards), repeats)

    before = absorb(policy.start(problem), 128, 1.0, 128)
    at_once, in_turn = absorb(before, 130, 3.0, 2), absorb(absorb(before, 129, 1.0, 1), 130, 5.0, 1)
    for old, merged, exact in zip(*map(_values, (before, at_once, in_turn)), strict=True):
        require(
            ~(abs(merged - exact) > 0.1 * abs(exact - old) + 1e-5 * abs(exact)),
            f"{type(policy).__name__}.absorb needs each step's own rewards, or ignores "
            "`repeats`, but the surrogate gives it the average of several steps: "
            "use jb.run, tuning.tune or tuning.grid, whose costs are exact",
        )


def _values(statistics: PyTree) -> list[Array]:
    leaves = jax.tree.leaves(statistics, is_leaf=lambda node: isinstance(node, Sum))
    return [jnp.asarray(leaf.value if isinstance(leaf, Sum) else leaf, float) for leaf in leaves]


def _require_built_in_steps(policy: Policy, reason: str) -> None:
    for method in ("init", "select", "update", "decide"):
        if not is_built_in(getattr(type(policy), method)):
            raise TypeError(f"{reason} {type(policy).__name__}.{method}")


def is_built_in(definition: object) -> bool:
    return definition.__module__.startswith("jaxbai.")
