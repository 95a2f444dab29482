from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from dmmi.mmi import near_net, near_net_size
from dmmi.mmi._paper.net import candidate_batches


def test_vectors_are_uniform_on_the_sphere():
    net = near_net(3, 5000, radius=2)
    assert_allclose(np.linalg.norm(net, axis=1), 2)
    # By Archimedes, each coordinate of such a point is uniform.
    assert all(stats.kstest(axis, stats.uniform(-2, 4).cdf).pvalue > 0.01 for axis in net.T)


def test_candidates_include_reflections():
    (batch,) = candidate_batches(np.arange(20), 2, 100)[-1:]
    assert {-1, 1} <= set(np.sign(np.linalg.det(near_net(2, 20)[batch])))


def test_a_larger_net_begins_with_the_smaller():
    assert_array_equal(near_net(2, 50)[:8], near_net(2, 8))
    small, large = (candidate_batches(np.arange(n), 3, 4) for n in (5, 9))
    assert [batch.tolist() for batch in small] == [batch.tolist() for batch in large[: len(small)]]


@pytest.mark.parametrize("k", [1, 2, 3])
def test_batches_hold_each_matrix_once_up_to_column_order(k):
    vectors = np.array([0, 2, 3, 7])
    found = np.concatenate(candidate_batches(vectors, k, 3)).tolist()
    assert sorted(map(tuple, found)) == sorted({tuple(sorted(R)) for R in product(vectors, repeat=k)})


@pytest.mark.parametrize(("k", "epsilon", "radius"), [(1, 0.5, 1), (2, 0.5, 1), (3, 2.0, 2), (4, 3.0, 1)])
def test_the_size_is_lemma_one_with_a_sampled_cap(k, epsilon, radius):
    net = near_net(k, 400_000, radius)
    cap = np.mean(np.linalg.norm(net - radius * np.eye(k)[0], axis=1) <= epsilon / np.sqrt(k))
    expected = np.log(0.05 / k) / np.log(1 - cap)
    assert 0.98 * expected <= near_net_size(k, epsilon, radius=radius) <= 1.02 * expected + 1


def test_a_net_of_that_size_comes_near_as_often_as_promised():
    target, size = near_net(2, 2, random_state=999), near_net_size(2, 0.4, delta=0.1)
    nets = [near_net(2, size, random_state=seed) for seed in range(300)]
    errors = [np.linalg.norm(np.linalg.norm(net[:, None] - target, axis=2).min(axis=0)) for net in nets]
    assert 0.9 <= np.mean(np.array(errors) <= 0.4) < 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: near_net(2, 0), "size must be"),
        (lambda: near_net(2, 10**12), "size must be"),
        (lambda: near_net(2, 3, random_state="a"), "random_state must be"),
        (lambda: near_net_size(2, 0), "epsilon must be"),
        (lambda: near_net_size(2, 0.1, delta=1), "delta must be"),
        (lambda: near_net_size(9, 1e-99), "Use a larger epsilon"),
    ],
)
def test_refusals_name_the_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()
