"""Bandits: the truth, which a policy never sees."""

from jaxbai.bandits.bernoulli import Bernoulli
from jaxbai.bandits.empirical import Empirical
from jaxbai.bandits.gaussian import Gaussian
from jaxbai.bandits.ratio import Ratio

__all__ = ["Bernoulli", "Empirical", "Gaussian", "Ratio"]
