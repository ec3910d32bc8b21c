"""Which of a policy's settings can be tuned."""

from collections.abc import Iterable

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from jaxbai.core import step
from jaxbai.core.fields import field_inputs
from jaxbai.core.job import Job
from jaxbai.core.policy import Policy
from jaxbai.core.pull import Clock, Observation
from jaxbai.core.rng import Stream
from jaxbai.numerics.arrays import PyTree
from jaxbai.numerics.tree import field_specs
from jaxbai.policies import WTCS
from jaxbai.tuning.instances import example_run
from jaxbai.tuning.scope import WHAT_CAN_BE_TUNED


def tunable_names(
    policy: Policy, job: Job, over: Iterable[str] | None, trust: Iterable[str]
) -> tuple[str, ...]:
    """`over`, checked; or if it is None, all that can be tuned."""
    kind = type(policy).__name__
    known = tuple(
        name
        for name, spec in field_specs(type(policy)).items()
        if spec.get("tunable") and not (spec["table"] or spec["per_arm"] or spec["static"])
    )
    if not known:
        raise ValueError(f"{kind} has nothing to tune; {WHAT_CAN_BE_TUNED}")
    names, trusted = known if over is None else _distinct(over), _distinct(trust)
    if not names or {*names, *trusted} - set(known):
        raise ValueError(f"{kind} can be tuned over {', '.join(known)}; got {(*names, *trusted)}")
    if any(entry.batch_shape for entry in field_inputs(policy, job.setup.problem.n_arms).values()):
        raise ValueError(f"tuning starts from one policy, with no arrays in it; got {policy!r:.80}")

    if not isinstance(policy, WTCS):  # Its error is a formula, which constrains the search.
        in_test = _leaves_in_test(job)
        for name in names:
            if name not in trusted and in_test & _leaves_set_by(policy, job, name):
                raise ValueError(
                    f"{name} takes part in the test by which {kind} drops arms or stops, so its "
                    "cheapest value may break the guarantee. Leave it out of `over`, or if your "
                    f"proof covers every value, give trust={name!r}"
                )
    return names


def with_settings(policy: Policy, names: Iterable[str], values: Iterable[float]) -> Policy:
    """The policy with these settings, as plain Python numbers."""
    specs = field_specs(type(policy))
    return policy.replace(
        **{
            name: int(value) if specs[name]["rounds"] else float(value)
            for name, value in zip(names, values, strict=True)
        }
    )


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(dict.fromkeys(names))


def _leaves_in_test(job: Job) -> set[int]:
    """The policy's leaves that anything but its choice of pulls depends on."""
    setup = example_run(job)
    problem = setup.problem

    def test(policy: Policy) -> PyTree:
        state = step.initial_state(policy, problem)
        shapes = jax.eval_shape(lambda: step.select(policy, problem, state, Clock.start()))
        pull = jax.tree.map(jnp.ones_like, shapes)
        clock, observation = Clock.start().after(pull), Observation(jnp.zeros(pull.mask.shape))
        updated = step.absorb(policy, problem, state, clock, pull, observation)
        return state, updated, policy.decide(problem.drawing_from(Stream.DECIDE), updated, clock)

    program = jax.make_jaxpr(test)(setup.policy).jaxpr
    _, needed = dce_jaxpr(program, [True] * len(program.outvars))
    return {index for index, is_needed in enumerate(needed) if is_needed}


def _leaves_set_by(policy: Policy, job: Job, name: str) -> set[int]:
    """The leaves that follow this field: its own, and any that `prepare` derives from it."""
    given, value = jax.tree.leaves(job.setup.policy), np.max(getattr(job.setup.policy, name))
    minimum = field_specs(type(policy))[name]["minimum"] or 0
    return {
        index
        for other in (2 * abs(value) + 1, max(value // 2, minimum))
        for index, leaf in enumerate(
            jax.tree.leaves(with_settings(policy, [name], [other]).prepare(job.setup.problem))
        )
        if np.any(leaf != given[index])
    }
