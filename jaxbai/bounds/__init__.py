"""Bounds on what a policy costs. All take batches, and work in float64 on the host."""

from jaxbai.bounds.decaying import pswse_cost, wtcs_cost, wtcs_error

__all__ = ["pswse_cost", "wtcs_cost", "wtcs_error"]
