"""Which jobs are known to give the same runs when the engine stops carrying dropped arms."""

from functools import lru_cache

import jax
import numpy as np
from jax.extend.core import jaxprs_in_params

from jaxbai.core.policy import Policy
from jaxbai.core.pull import Clock
from jaxbai.core.run import Run, Setup
from jaxbai.core.statistic import LastPulled, Pulls, Spend
from jaxbai.engine.cpu.graph import ELEMENTWISE, Graph, Node
from jaxbai.engine.layout import Signature, one_instance, run_shapes
from jaxbai.engine.tile import Narrowing
from jaxbai.numerics.arrays import Array, PyTree
from jaxbai.numerics.tree import Spec, field_specs, map_with_specs
from jaxbai.policies import (
    PSWSE,
    SEUG,
    SEUGV,
    Batched,
    Elimination,
    GenieAided,
    PacedElimination,
    Race,
    SuccessiveElimination,
)

_ELIMINATIONS = (Elimination, PSWSE, SuccessiveElimination, PacedElimination, SEUG, SEUGV)
# What a subclass may replace: what takes no part in a step, and what is checked below.
_REPLACEABLE = {"check", "check_fields", "prepare", "report", "goals", "honours_epsilon"}
_CHECKED = {"interval", "radius"}


@lru_cache(maxsize=128)
def narrowing_for(setups: Signature) -> Narrowing | None:
    setup: Setup = one_instance(setups)
    if not setup.bandit.separable:
        return None
    if any(type(each) not in (Pulls, LastPulled, Spend) for each in setup.statistics.values()):
        return None
    policy, state = _unbatched(setup.policy, run_shapes(setups).states.policy)
    base = next(kind for kind in type(policy).__mro__ if kind.__module__.startswith("jaxbai."))
    if type(policy) is Race:
        return None if policy.pair_tests else Narrowing()
    if type(policy) is GenieAided:
        return Narrowing(_genie_compares)
    replaced = _replaced_methods(policy, base)
    if base not in _ELIMINATIONS or replaced - _CHECKED:
        return None
    survivors = state.main if base is PacedElimination else state
    if replaced and not _armwise(policy, replaced, setup, survivors):
        return None
    return Narrowing(_retest_due if base is PacedElimination else None)


def _unbatched(policy: Policy, state: PyTree) -> tuple[PyTree, PyTree]:
    """The policy that selects, and the state that it selects from."""
    return (policy.policy, state.planning) if type(policy) is Batched else (policy, state)


def _retest_due(setup: Setup, run: Run) -> Array:
    policy, state = _unbatched(setup.policy, run.states.policy)
    return policy.retest_due(state, run.clock)


def _genie_compares(setup: Setup, run: Run) -> Array:
    """It compares all arms once their quotas are met, or if the run is cut off."""
    policy, _ = _unbatched(setup.policy, run.states.policy)
    near_cap = setup.max_samples - run.clock.samples < len(setup.problem.arms)
    return (run.clock.step >= policy.quota.max()) | near_cap


def _replaced_methods(policy: Policy, base: type) -> set[str]:
    own = (kind for kind in type(policy).__mro__ if kind not in base.__mro__)
    names = {name for kind in own for name in vars(kind) if hasattr(base, name)}
    return (
        {name for name in names if name[0] != "_"} - _REPLACEABLE - set(field_specs(type(policy)))
    )


def _armwise(policy: Elimination, methods: set[str], setup: Setup, survivors: PyTree) -> bool:
    """Whether the schedule and each arm's radius ignore the other arms, and how many there are."""
    (width,) = jax.export.symbolic_shape("width", constraints=["width >= 2"])
    count = jax.ShapeDtypeStruct((), np.int32)
    arms = jax.ShapeDtypeStruct((setup.problem.n_arms,), np.int32)
    word = jax.ShapeDtypeStruct((), np.uint32)
    problem = setup.problem.replace(key=(word, word), arms=arms, priority=arms)

    def any_width(spec: Spec, leaf: Array) -> jax.ShapeDtypeStruct:
        has_arms = "per_arm" in spec and leaf.shape[-1] > 1
        return jax.ShapeDtypeStruct(
            (*leaf.shape[:-1], width) if has_arms else leaf.shape, leaf.dtype
        )

    def formulas(policy: Elimination, problem: PyTree, state: PyTree, clock: Clock) -> PyTree:
        interval = policy.interval(problem, clock, clock.samples)
        if "radius" not in methods:
            return interval
        return interval, policy.radius(problem, state.statistics, state.active, clock)

    arguments = map_with_specs(any_width, (policy, problem, survivors))
    try:
        program = jax.make_jaxpr(formulas)(*arguments, Clock._make([count] * 3))
    except Exception:  # Any code that needs the real width is simply not narrowed.
        return False
    return not any(map(_mixes_arms, Graph(program).nodes))


def _mixes_arms(node: Node) -> bool:
    if node.equation is None or node.name in ELEMENTWISE or node.name == "broadcast_in_dim":
        return False
    values = (*node.equation.invars, *node.equation.outvars)
    on_arms = any(jax.export.is_symbolic_dim(size) for x in values for size in x.aval.shape)
    # A branch or a loop could read the width inside.
    return on_arms or node.name == "dim_as_value" or any(jaxprs_in_params(node.equation.params))
