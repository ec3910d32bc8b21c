"""Users' own bandits and policies: their speed, as ratios from one run, and their runs."""

import argparse
import itertools
import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from latency import DEFAULT, MEANS, warm

import jaxbai as jb


class Normal(jb.Bandit):
    means: jb.Array = jb.field(per_arm=True)
    rewards = jb.GaussianNoise(3.0)

    def sample(self, state, round, rng):
        return state, self.means + 3.0 * rng.normal(self.means.shape)


def bandits():
    for policy, seeds in itertools.product(
        (jb.PSWSE(), jb.SuccessiveElimination(), jb.PacedElimination()), (10_000, 100_000)
    ):
        built_in, own = (
            warm(lambda p=policy, b=bandit, n=seeds: jb.run(p, b, seeds=n), 3)
            for bandit in (jb.Gaussian(MEANS, 3.0), Normal(MEANS))
        )
        print(f"{type(policy).__name__}, {seeds:,} seeds: {built_in / own:.2f} of its speed")


def bisect(x):
    """A square root, by a loop whose length depends on the data."""

    def halve(ends):
        middle = (ends[0] + ends[1]) / 2
        return jnp.where(middle**2 < x, middle, ends[0]), jnp.where(middle**2 < x, ends[1], middle)

    return jax.lax.while_loop(lambda ends: ends[1] - ends[0] > 1e-3, halve, (0.0, 1 + x))[1]


ROOTS = {
    "while_loop": bisect,
    "fori_loop": lambda x: jax.lax.fori_loop(0, 12, lambda _, y: (y + x / y) / 2, 1 + x),
    "sort": jnp.sqrt,
}


class Own(jb.Elimination):
    kind: str = jb.field(static=True)

    def margin(self, problem, statistics, active, clock):
        means = jnp.where(active, statistics.mean.value, -jnp.inf)
        lead = jnp.sort(means)[-1] if self.kind == "sort" else means.max()
        return lead - means - ROOTS[self.kind](4000 / statistics.total.value)


def policies():
    for kind, bandit, seeds in itertools.product(
        ROOTS,
        (DEFAULT, jb.Gaussian(100 * MEANS, 10.0), jb.Gaussian(np.arange(70), 10.0, 1.0)),
        (100, 10_000),
    ):
        policy, every = Own(kind), np.arange(seeds)

        def one(seed, policy=policy, bandit=bandit):
            return jb.simulate(policy, bandit, seed).cost

        plain = jax.jit(lambda seeds, one=one: jax.lax.map(one, seeds))
        theirs = warm(lambda f=plain, s=every: f(s).block_until_ready(), 3)
        ours = warm(lambda p=policy, b=bandit, n=seeds: jb.run(p, b, seeds=n), 3)
        case = f"{kind}, K = {bandit.n_arms}, gap {bandit.gap:g}, {seeds:,} seeds"
        print(
            f"{case}: {theirs / ours:.2f} times lax.map(simulate), in {1e3 * ours:.1f} ms",
            flush=True,
        )


def manual():
    """The manual's bandits give the same runs in `run` and in `vmap(simulate)`."""
    page = (Path(__file__).parent.parent / "docs/writing-a-bandit.md").read_text(encoding="utf-8")
    names = {"jb": jb, "jax": jax, "jnp": jnp, "__name__": "page"}
    exec("\n".join(re.findall(r"^class .*?(?=\n\n\n)", page, re.DOTALL | re.MULTILINE)), names)
    for name, policy, arms in itertools.product(
        ("Student", "Exponential", "Correlated", "Seasonal"),
        (jb.TopTwo(), jb.PacedElimination()),
        (3, 70),
    ):
        extra = [np.linalg.cholesky(0.5 + 0.5 * np.eye(arms))] * (name == "Correlated")
        bandit = names[name](np.r_[np.linspace(0.1, 1, arms - 1), 3.0], *extra)
        noise, seeds = jb.GaussianNoise(1.5), 30 if name == "Student" else 300

        def one(seed, policy=policy, bandit=bandit, noise=noise):
            return jb.simulate(policy, bandit, seed, assume=noise)

        result, plain = (
            jb.run(policy, bandit, seeds=seeds, assume=noise),
            jax.vmap(one)(np.arange(seeds)),
        )
        differ = np.sum((result.arm != plain.arm) | (result.samples != plain.samples))
        print(
            f"{name}, {type(policy).__name__}, K = {arms}: {differ} of {seeds} runs differ",
            flush=True,
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (bandits, policies, manual)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()
