import jax
import jax.numpy as jnp
import numpy as np
import pytest
from cases import COINS, DEFAULT, RATIO

import jaxbai as jb


def run(policy=None, bandit=DEFAULT, **settings):
    return jb.run(jb.PSWSE() if policy is None else policy, bandit, **settings)


REFUSALS = {
    "means must be finite.*nan": lambda: jb.Gaussian([0, np.nan]),
    "means must be finite.*inf": lambda: jb.Gaussian([0, np.inf]),
    "at least two arms": lambda: jb.Gaussian([1.0]),
    "at most 100,000": lambda: jb.Gaussian(np.arange(100_001)),
    "means must be a number": lambda: jb.Gaussian(["a", "b"]),
    "rows of one length": lambda: jb.Gaussian([[1, 2], [1]]),
    "sigma must be positive.*got 0": lambda: jb.Gaussian([0, 1], 0),
    "sigma must be positive.*got -1": lambda: jb.Gaussian([0, 1], [1, -1]),
    r"sigma\[:, None\]": lambda: jb.Gaussian([0, 1], [1, 2, 3]),
    "decay must be from 0": lambda: jb.Gaussian([0, 1], decay=-1),
    r"means \(2,\), decay \(3,\)": lambda: jb.Gaussian(np.eye(2), decay=[0, 1, 2]),
    "delta must be.*got 0": lambda: run(delta=0),
    "delta must be.*got 1": lambda: run(delta=[0.1, 1]),
    "delta must be.*got nan": lambda: run(delta=np.nan),
    "sample_cost must be.*got -1": lambda: run(sample_cost=-1),
    "epsilon must be finite": lambda: run(epsilon=-0.1),
    r"delta \(2,\), period \(3,\).*ix_": lambda: run(jb.PSWSE([1, 2, 3]), delta=[0.1, 0.2]),
    "batch is empty": lambda: run(delta=[]),
    "PSWSE has no rule for epsilon": lambda: run(epsilon=0.1),
    "tie for best.*max_samples": lambda: run(bandit=jb.Gaussian([1, 1, 0])),
    "period must be a whole number.*2.5": lambda: run(jb.PSWSE(2.5)),
    "period must be finite and at least 1": lambda: jb.PSWSE(0),
    "wait must be a number": lambda: jb.PSWSE(wait="5"),
    "gap must be positive": lambda: jb.WTCS(0),
    "WTCS needs a positive sample_cost": lambda: run(jb.WTCS(0.5), sample_cost=0),
    "policy must be a jb.Policy": lambda: run(jb.PSWSE),
    "bandit must be": lambda: run(bandit=[1, 0]),
    "seeds must be a whole number.*got 0": lambda: run(seeds=0),
    "seeds must be a whole number.*got -1": lambda: run(seeds=[-1]),
    "seeds must be a whole number.*got 1.5": lambda: run(seeds=1.5),
    r"seeds \(3,\)": lambda: run(delta=[0.1, 0.2], seeds=np.zeros((3, 1), int)),
    "max_samples must be a whole number": lambda: run(max_samples=2**31),
    "key must be": lambda: run(key="a"),
    "keep can hold only": lambda: run(keep=("arms",)),
    "probabilities.*1.2": lambda: jb.Bernoulli([0.5, 1.2]),
    "mean costs must be positive.*0": lambda: jb.Ratio(COINS, jb.Bernoulli([0.5, 0, 1])),
    "mean costs must be positive.*-1": lambda: jb.Ratio(COINS, jb.Gaussian([0.5, -1, 1])),
    "3 arms and cost has 2": lambda: jb.Ratio(COINS, jb.Bernoulli([0.5, 1])),
    "cannot decay": lambda: jb.Ratio(COINS, jb.Gaussian([1, 1, 1], decay=1)),
    "cost must be a jb.Bernoulli": lambda: jb.Ratio(COINS, [1, 1, 1]),
    "PSWSE finds the best mean.*Betting": lambda: run(bandit=RATIO),
    "SEUG finds the best ratio": lambda: run(jb.SEUG()),
    "variance up to 0.5": lambda: run(jb.SEUGV(), jb.Ratio(COINS, jb.Gaussian([1, 1, 1], 0.8))),
    "both bounded or both Gaussian": lambda: run(
        jb.Betting(), jb.Ratio(COINS, jb.Gaussian([1, 1, 1]))
    ),
    "Betting needs bounded rewards": lambda: run(jb.Betting()),
    "xi must be positive": lambda: jb.GenieAided([0.1, 0]),
    "xi must end in an axis of 3": lambda: run(jb.GenieAided([0.1, 0.1]), RATIO),
    "TopTwo needs decay=0": lambda: run(jb.TopTwo()),
    "TrackAndStop has no rule for epsilon": lambda: run(jb.TrackAndStop(), COINS, epsilon=0.1),
    "KLLUCB has no rule for epsilon": lambda: run(jb.Batched(jb.KLLUCB(), 2), COINS, epsilon=0.1),
    "'proven' or 'heuristic'": lambda: jb.TopTwo("tight"),
    "n must be finite and at least 1": lambda: jb.Batched(jb.LUCB(), 0),
    "needs decay=0": lambda: jb.bounds.samples(DEFAULT),
    "needs decay=1": lambda: jb.bounds.cost(jb.Gaussian([0, 1])),
    "one sigma": lambda: jb.bounds.cost(jb.Gaussian([0, 1], [1, 2], 1)),
    "needs a jb.Gaussian": lambda: jb.bounds.cost(COINS),
    "jb.summarize": lambda: run(seeds=2**32, delta=np.full(1000, 0.1)),
    "baseline must be one of": lambda: jb.compare({"a": jb.LUCB()}, DEFAULT, baseline="b"),
    "SEUG finds": lambda: jb.compare({"a": jb.LUCB(), "b": jb.SEUG()}, DEFAULT),
    r"period, wait; got \('pace',\)": lambda: jb.tuning.tune(jb.PSWSE(), DEFAULT, over="pace"),
    "wait, duration; got": lambda: jb.tuning.tune(jb.WTCS(0.5), DEFAULT, over=["gap"]),
    "LUCB has no surrogate.*PSWSE": lambda: jb.tuning.tune(jb.LUCB(), DEFAULT),
    "nothing to tune.*PSWSE": lambda: jb.tuning.tune(jb.SuccessiveElimination(), DEFAULT),
    "above the prior's smallest, 0.5": lambda: jb.tuning.tune(jb.WTCS(0.6), DEFAULT),
    "use jb.simulate": lambda: jax.jit(lambda delta: run(delta=delta))(0.1),
    "one instance and one seed": lambda: jb.simulate(jb.LUCB(), DEFAULT, 0, delta=[0.1, 0.2]),
}


@pytest.mark.parametrize(("message", "call"), REFUSALS.items(), ids=REFUSALS)
def test_refused_before_anything_compiles(message, call, compilations):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
    assert not compilations


def test_traced_input_that_is_invalid_never_looks_like_an_answer():
    def one(second_mean, sigma, delta, epsilon, period):
        bandit = jb.Gaussian(jnp.stack([1.0, second_mean]), sigma)
        return jb.simulate(jb.PSWSE(period), bandit, 0, delta=delta, epsilon=epsilon)

    good = [0.0, 1.0, 0.1, 0.0, 2.0]
    rows = np.tile(good, (7, 1))
    for row, (column, bad) in enumerate([(0, np.nan), (0, 1), (1, -1), (2, 2), (3, 0.1), (4, 2.5)]):
        rows[row, column] = bad
    result = jax.jit(jax.vmap(one))(*rows.T)
    assert result.status.tolist() == [jb.Status.INVALID] * 6 + [jb.Status.STOPPED]
    assert result.arm.tolist() == [-1] * 6 + [0]
    assert np.isnan(result.cost[:6]).all()
