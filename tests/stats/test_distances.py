import numpy as np
import pytest
from scipy.spatial.distance import pdist, squareform

from normbench.errors import InputError, NotApplicable
from normbench.stats.distances import centre_distances, compute_distances
from normbench.stats.ordination import compute_pcoa

SCIPY = {"euclidean": "euclidean", "manhattan": "cityblock", "bray": "braycurtis"}


@pytest.mark.parametrize("metric", SCIPY)
@pytest.mark.parametrize("rarity", [0.1, 8])
@pytest.mark.parametrize("order", "CF")
def test_against_scipy(metric, rarity, order):
    rng = np.random.default_rng(1)
    present = rng.random((300, 60)) < rng.random((300, 1)) ** rarity
    values = np.asarray(rng.lognormal(0, 2, (300, 60)) * present, order=order)
    values.flags.writeable = False
    result = compute_distances(values, metric)
    np.testing.assert_allclose(result, squareform(pdist(values.T, SCIPY[metric])), rtol=1e-11)
    assert np.array_equal(result, result.T)


def test_euclidean_keeps_its_digits_for_near_and_equal_samples():
    rng = np.random.default_rng(2)
    values = rng.lognormal(15, 1, (50, 8))
    values[:, 1] = values[:, 0] + rng.normal(0, 1e-3, 50)
    values[:, 2] = values[:, 7]
    np.testing.assert_allclose(compute_distances(values), squareform(pdist(values.T)), rtol=1e-11)


def test_bray_curtis_of_empty_samples_and_negative_values():
    assert compute_distances(np.array([[0, 0, 2]]), "Bray-Curtis")[0].tolist() == [0, 0, 1]
    with pytest.raises(NotApplicable, match="negative"):
        compute_distances(np.array([[-1.0, 2.0]]), "bray")


def test_an_unknown_metric():
    with pytest.raises(InputError, match="Did you mean 'euclidean'"):
        compute_distances(np.eye(2), "euclidian")


@pytest.mark.parametrize("samples", [30, 520])
def test_pcoa_of_euclidean_distances_is_pca(samples):
    values = np.random.default_rng(3).normal(size=(6, samples)) * np.arange(1, 7)[:, None]
    _, sizes, scores = np.linalg.svd(values - values.mean(axis=1, keepdims=True), False)
    coordinates, proportions = compute_pcoa(centre_distances(compute_distances(values)))
    np.testing.assert_allclose(abs(coordinates), abs(scores[:2].T * sizes[:2]), atol=1e-9)
    np.testing.assert_allclose(proportions, sizes[:2] ** 2 / (sizes @ sizes))


def test_pcoa_with_fewer_dimensions_than_axes():
    coordinates, proportions = compute_pcoa(
        centre_distances(np.array([[0.0, 2.0], [2.0, 0.0]])), axes=3
    )
    np.testing.assert_allclose(abs(coordinates), [[1, 0, 0], [1, 0, 0]])
    np.testing.assert_allclose(proportions, [1, 0, 0])
    with pytest.raises(NotApplicable, match="identical"):
        centre_distances(np.zeros((3, 3)))
