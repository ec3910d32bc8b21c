"""Bandits: the truth, which a policy never sees."""

from jaxbai.bandits.base import Bandit, Observation
from jaxbai.bandits.gaussian import Gaussian

__all__ = ["Bandit", "Gaussian", "Observation"]
