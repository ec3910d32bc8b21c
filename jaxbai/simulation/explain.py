"""`explain`: which of the engine's paths a job takes."""

from typing import Any

from jaxbai.core.bandit import Bandit
from jaxbai.core.policy import Policy
from jaxbai.simulation.batch import Batch

_IN_WORDS = {
    "while": "a loop whose length depends on the data",
    "debug_print": "a side effect",
    "scan": "a loop",
    "dot_general": "a matrix product",
    "cond": "a branch of more than two ways",
    "random_wrap": "a key for jax.random",
    "an empty array": "an empty array",
}


def explain(policy: Policy, bandit: Bandit, **settings: Any) -> str:
    """Say how `run` would make these runs, and why. It takes `run`'s settings, and runs nothing.

    Example:
        >>> jb.explain(jb.PSWSE(), jb.Gaussian(np.arange(100)))  # doctest: +ELLIPSIS
        'PSWSE on Gaussian takes many runs at once..., and stops carrying arms as they are dropped.'
    """
    settings.pop("progress", None)
    batch = Batch(policy, bandit, **settings)
    layout = batch.layout
    reason = "every operation in its step allows that"
    if layout.obstacle:
        reason = f"its step has {_IN_WORDS.get(layout.obstacle, f'a {layout.obstacle} operation')}"
    if len(layout.tilings) > 1:
        arms = "stops carrying arms as they are dropped"
    elif batch.narrowing is not None:
        arms = "carries every arm, since dropping them would not pay in this job"
    else:
        arms = "carries every arm, since leaving some out is not known to be safe"
    job = f"{type(policy).__name__} on {type(bandit).__name__}"
    return f"{job} takes {layout.backend.description}, because {reason}, and {arms}."
