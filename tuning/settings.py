"""Which of a policy's settings can be tuned."""

from collections.abc import Iterable

import jax
import numpy as np

from jaxbai.bandits import Gaussian
from jaxbai.core.bandit import Bandit
from jaxbai.core.policy import Policy
from jaxbai.numerics.tree import field_specs
from jaxbai.policies import WTCS, Elimination

_WHAT_CAN_BE_TUNED = (
    "what can be tuned: PSWSE (period, wait), WTCS (wait, duration), "
    "PacedElimination (pace, wait), and fields of your own jb.Elimination that "
    "are declared with jb.field(tunable=True)"
)


def require_surrogate(policy: Policy, bandit: Bandit) -> None:
    if not isinstance(policy, Elimination | WTCS):
        name = type(policy).__name__ if isinstance(policy, Policy) else f"{policy!r:.80}"
        raise TypeError(f"{name} has no surrogate; {_WHAT_CAN_BE_TUNED}")
    if not isinstance(bandit, Gaussian):
        raise TypeError(f"tuning needs a jb.Gaussian bandit; got {type(bandit).__name__}")


def tunable_names(policy: Policy, over: Iterable[str] | None) -> tuple[str, ...]:
    """`over`, checked; or if it is None, all that can be tuned."""
    kind = type(policy).__name__
    known = tuple(name for name, spec in field_specs(type(policy)).items() if spec.get("tunable"))
    if not known:
        raise ValueError(f"{kind} has nothing to tune; {_WHAT_CAN_BE_TUNED}")
    names = known if over is None else (over,) if isinstance(over, str) else tuple(over)
    if not names or set(names) - set(known):
        raise ValueError(f"{kind} can be tuned over {', '.join(known)}; got {names}")
    if any(np.ndim(leaf) for leaf in jax.tree.leaves(policy)):
        raise ValueError(f"tuning starts from one policy, with no arrays in it; got {policy!r:.80}")
    return tuple(dict.fromkeys(names))


def with_settings(policy: Policy, names: Iterable[str], values: Iterable[float]) -> Policy:
    """The policy with these settings, as plain Python numbers."""
    specs = field_specs(type(policy))
    return policy.replace(
        **{
            name: int(value) if specs[name]["rounds"] else float(value)
            for name, value in zip(names, values, strict=True)
        }
    )
