import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32
from scipy import special, stats

from jaxbai.core import rng
from jaxbai.engine.cpu.ahead import draw_ahead
from jaxbai.numerics.elementary import log
from jaxbai.numerics.random import normal, threefry, uniform
from jaxbai.numerics.series import power_sum
from jaxbai.numerics.sums import Sum

RNG = np.random.default_rng(0)
WORDS = RNG.integers(0, 2**32, (3, 100_000), np.uint32)


def test_threefry_is_jaxs_bit_for_bit():
    key = WORDS[2, :2]
    expected = threefry_2x32(key, WORDS[:2].ravel())
    np.testing.assert_array_equal(np.concatenate(threefry(key, *WORDS[:2])), expected)


def test_normal_is_the_inverse_distribution_function_out_to_the_tails():
    tails = np.unique(np.geomspace(1, 2**31, 100_000).astype(np.uint32) - 1)
    tails = np.concatenate([tails, WORDS[0] >> 1])
    expected = -special.ndtri((tails + 0.5) / 2**32)
    np.testing.assert_allclose(normal(tails), expected, rtol=0, atol=1e-5)
    np.testing.assert_array_equal(normal(tails | np.uint32(2**31)), -normal(tails))
    assert expected.max() > 6.3


def test_uniform_excludes_both_ends():
    low, high = uniform(np.array([0, 2**32 - 1], np.uint32))
    assert 0 < low < 1e-9
    assert 1 - 1e-7 < high < 1


def test_noise_is_independent_across_seeds_steps_arms_and_streams():
    key = rng.run_key(rng.key_words(0), jnp.arange(20_000))
    draws = [
        normal(rng.words(key, step, rng.slot(stream, arm)))
        for step in range(3)
        for arm in range(2)
        for stream in range(2)
    ]
    assert abs(np.corrcoef(draws) - np.eye(12)).max() < 4.5 / np.sqrt(20_000)
    assert stats.kstest(np.ravel(draws), "norm").pvalue > 1e-3


@pytest.mark.parametrize("steps", [2, 8])
def test_words_drawn_ahead_are_those_of_each_step(steps):
    key = rng.run_key(np.zeros((2, 1), np.uint32), np.arange(64))
    first, arms = 2 * np.arange(64, dtype=np.int32), np.arange(3)[:, None]
    ahead = jax.jit(draw_ahead, static_argnums=3)(key, first, rng.slot(1, arms), steps)
    each = rng.words(key, first + np.arange(steps)[:, None, None], rng.slot(1, arms))
    np.testing.assert_array_equal(ahead[: 3 * steps], each.reshape(-1, 64))


def test_log_and_its_slope():
    x = np.geomspace(1e-30, 1e30, 10_001).astype(np.float32)
    np.testing.assert_allclose(log(x), np.log(x.astype(float)), rtol=2e-7, atol=5e-7)
    assert jax.grad(log)(4.0) == 0.25


def test_a_sum_of_ten_million_terms_stays_right():
    total = jax.lax.fori_loop(0, 10**7, lambda _, total: total.add(0.035), Sum.zeros())
    assert total.value == pytest.approx(350_000, rel=1e-6)


@pytest.mark.parametrize("power", [-3, -1, -0.5, 0, 1, 2.5])
def test_power_sum(power):
    for start, count in [(0, 1), (0, 1000), (3, 2), (10**6, 7)]:
        expected = (np.arange(start + 1.0, start + count + 1) ** power).sum()
        assert power_sum(start, count, power) == pytest.approx(expected, rel=1e-7)
