"""`Betting` beside `TopTwo` on rare events, and on their mirror images, for docs/choosing.md."""

import numpy as np

import jaxbai as jb

SEEDS = 32
RARE = [(0.003, 0.0), (3e-4, 2e-4), (2e-5, 1e-5)]


def pulls(policy, bandit):
    result = jb.run(policy, bandit, seeds=SEEDS, max_samples=10**9)
    assert result.stopped.all()
    return result.samples.mean()


def rows():
    ones = jb.Bernoulli([1.0, 1.0])
    for means in map(np.array, RARE):
        rare, common = jb.Bernoulli(means), jb.Bernoulli(1 - means[::-1])
        top_two = pulls(jb.TopTwo(), rare)
        yield f"means {means}", pulls(jb.Betting(), rare), top_two
        yield f"means {common.means}", pulls(jb.Betting(), common), pulls(jb.TopTwo(), common)
        # These ratios are the same question as the rare means.
        yield f"rewards {means}, costs 1", pulls(jb.Betting(), jb.Ratio(rare, ones)), top_two
        if means.all():
            yield f"rewards 1, costs {means}", pulls(jb.Betting(), jb.Ratio(ones, rare)), top_two


if __name__ == "__main__":
    print(f"{'arms':46}{'Betting':>12}{'TopTwo':>12}")
    for name, betting, top_two in rows():
        print(f"{name:46}{betting:12,.0f}{top_two:12,.0f}{betting / top_two:6.2f}", flush=True)
