import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jaxbai.engine.backend import Backend
from jaxbai.engine.cpu.backend import OneKernelCpu, VectorisedCpu
from jaxbai.engine.cpu.lanes import over_lanes
from jaxbai.numerics.control import where_needed

FUNCTIONS = {
    "scalar meets vector": lambda x, s, i: jnp.where(x > s, x * s, jax.nn.relu(s)),
    "reductions": lambda x, s, i: (x.sum(), x.max(), x.min(), (x > s).any(), (x > -9).all()),
    "gather": lambda x, s, i: (x[jnp.stack([i, 0])], x[i], jnp.arange(5.0)[i]),
    "scatter": lambda x, s, i: (x.at[i].set(s), x.at[jnp.stack([i, 4])].add(1.0)),
    "out of range": lambda x, s, i: x.at[jnp.stack([i, 1000])].set(jnp.stack([s, s])),
    "branch": lambda x, s, i: where_needed(s > 0, lambda: x.max() * x, lambda: x),
    "matrices": lambda x, s, i: ((x[:, None] * x[:3]).sum(0), jnp.outer(x, x)[i], x @ x),
    "left to vmap": lambda x, s, i: (jnp.sort(x), jnp.argmax(x), jnp.cumsum(x), jnp.zeros(2)),
    "control flow": lambda x, s, i: (
        lax.cond(s > 0, jnp.sin, jnp.cos, x),
        lax.fori_loop(0, i, lambda _, y: y + s, x),
        lax.scan(lambda c, y: (c + y, c), s, x),
    ),
}


@pytest.mark.parametrize("function", FUNCTIONS.values(), ids=FUNCTIONS)
@pytest.mark.parametrize(
    ("arms", "vector_lanes", "backend"),
    [(5, 7, Backend()), (5, 1, VectorisedCpu()), (131, 7, OneKernelCpu())],
)
def test_over_lanes_is_vmap(function, arms, vector_lanes, backend):
    rng = np.random.default_rng(0)
    x = jnp.asarray(rng.normal(size=(arms, vector_lanes)))
    s, i = jnp.asarray(rng.normal(size=7)), jnp.asarray(rng.integers(0, 4, 7))
    got = jax.jit(backend.map(function, 7))(x, s, i)
    expected = jax.jit(jax.vmap(function, -1, -1))(jnp.broadcast_to(x, (arms, 7)), s, i)
    for a, b in zip(jax.tree.leaves(got), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize(("length", "every"), [(0, 2), (40, 2)])
def test_only_live_lanes_take_a_branch_all_at_once_or_one_by_one(length, every):
    def negated(n):
        copies = jnp.full(length or 1, n)
        for _ in range(31 if length else 1):
            copies = 1 - (copies + 1)
        return copies.max()

    def negative_if_due(n):
        return where_needed(n % every == 1, lambda: negated(n), lambda: n)

    n = jnp.arange(40)
    got = jax.jit(over_lanes(negative_if_due, 40, True, live=n % 3 > 0))(n)
    np.testing.assert_array_equal(got, np.where((n % every == 1) & (n % 3 > 0), -n, n))


@pytest.mark.parametrize("odd", [-0.0, -np.inf, np.inf, np.nan, -np.nan])
def test_one_lane_has_the_same_extremes(odd):
    def extremes(x):
        return x.max(), x.min(), (-abs(x)).max(), abs(x).min()

    x = jnp.asarray(np.random.default_rng(0).normal(size=200)).at[77].set(odd)
    got = jax.jit(over_lanes(extremes, 1, True))(x[:, None])
    np.testing.assert_array_equal(np.ravel(got), extremes(x))
