"""Figures. Each function takes an optional `ax`, and returns the axes that it drew on.

Each also takes `colors`, and passes its other keywords on to Matplotlib. See docs/plots.md.
"""

from jaxbai.plots.curves import error_against_budget, sweep
from jaxbai.plots.runs import boxes, intervals, pulls, stopping_times

__all__ = ["boxes", "error_against_budget", "intervals", "pulls", "stopping_times", "sweep"]
