"""What a bound's formula covers."""

from jaxbai.core.bandit import Bandit
from jaxbai.core.checks import require


def require_kind(bandit: Bandit, bound: str, *kinds: type[Bandit]) -> None:
    """Refuse any other bandit, and a subclass too, which may sample in any way."""
    if type(bandit) not in kinds:
        names = " or ".join(f"jb.{kind.__name__}" for kind in kinds)
        raise TypeError(
            f"{bound} needs a {names} bandit, whose distributions it knows; "
            f"got {type(bandit).__name__}"
        )


def require_noise(bandit: Bandit, bound: str, **effects: float) -> None:
    """Refuse noise whose `decay`, `floor` or `correlation` is not the one given."""
    for effect, needed in effects.items():
        value = getattr(bandit.rewards, effect)
        require(value == needed, f"{bound} needs {effect}={needed}", value)
