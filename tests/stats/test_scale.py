"""The algorithms for many samples, against the direct ones at sizes where both are quick."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import pdist, squareform

import normbench
from normbench.data import memory
from normbench.errors import InputError
from normbench.methods.scaling import gmpr_kernel
from normbench.parallel import use_threads
from normbench.pipeline import normalize_array
from normbench.stats import distances, mirkat, permanova, thinning
from normbench.stats.distances import centre_distances, compute_distances

SCIPY = {"euclidean": "euclidean", "manhattan": "cityblock", "bray": "braycurtis"}


def make_counts(taxon_count, sample_count):
    rng = np.random.default_rng(1)
    logs = rng.normal(size=(taxon_count, 4)) @ rng.normal(0, 0.7, (4, sample_count))
    logs += rng.normal(-1, 2, (taxon_count, 1)) + rng.normal(size=logs.shape)
    logs[:3] += 5
    return rng.poisson(np.exp(logs)) + np.eye(taxon_count, 1)


def make_frames(taxon_count, sample_count):
    counts = pd.DataFrame(make_counts(taxon_count, sample_count).T).add_prefix("t")
    index = np.arange(sample_count)
    counts.index = [f"s{sample}" for sample in index]
    columns = {"y": np.where(index % 2, "case", "control"), "pair": [f"p{i // 2}" for i in index]}
    columns |= {"site": [f"site{i // 2 % 3}" for i in index], "age": np.sin(index)}
    return counts, pd.DataFrame(columns, counts.index)


@pytest.mark.parametrize("metric", SCIPY)
@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_tiles_and_kernels_match_scipy(monkeypatch, metric, convert):
    monkeypatch.setattr(distances, "_TILE_SIZE", 37)
    monkeypatch.setattr(distances, "_MIN_KERNEL_TERMS", 0)
    rng = np.random.default_rng(1)
    values = rng.lognormal(0, 2, (90, 100)) * (rng.random((90, 100)) < rng.random((90, 1)) ** 3)
    values *= 1 if metric == "bray" else rng.choice([-1, 1], values.shape)
    values[:, 80] = values[:, 3]
    with use_threads(2):
        result = compute_distances(convert(values), metric)
    np.testing.assert_allclose(result, squareform(pdist(values.T, SCIPY[metric])), rtol=1e-11)


def test_sums_within_groups_match_projections(monkeypatch):
    centred = centre_distances(compute_distances(make_counts(20, 1100)))
    labels = np.random.default_rng(1).geometric(0.5, 1100).astype(str)
    results = []
    for min_terms in (0, np.inf):
        monkeypatch.setattr(permanova, "_MIN_KERNEL_TERMS", min_terms)
        results.append(permanova.run_permanova(centred, labels, 49, np.random.default_rng(2)))
    assert results[0] == pytest.approx(results[1], rel=1e-10)


@pytest.mark.parametrize("binary", [False, True])
@pytest.mark.parametrize("metric", ["bray", "euclidean"])
@pytest.mark.parametrize("taxon_count", [3, 150])
def test_lanczos_mirkat_matches_the_exact_spectrum(monkeypatch, metric, taxon_count, binary):
    monkeypatch.setattr(mirkat, "_KERNEL_STEPS", 6)
    monkeypatch.setattr(mirkat, "_SPECTRUM_STEPS", 3)
    rng, values = np.random.default_rng(2), np.log1p(make_counts(taxon_count, 500))
    centred, age = centre_distances(compute_distances(values, metric)), rng.normal(size=(500, 1))
    signal = (values[1] - values[1].mean()) / values[1].std()
    outcomes = [effect * signal + age[:, 0] + rng.normal(size=500) for effect in (0, 2)]
    results = []
    for max_exact in (500, 0):
        monkeypatch.setattr(mirkat, "_MAX_EXACT_SAMPLES", max_exact)
        kernel = mirkat.make_kernel(centred.copy(), metric == "euclidean")
        results.append(
            [
                mirkat.run_mirkat(kernel.copy(), y > 0 if binary else y, age, binary)
                for y in outcomes
            ]
        )
    exact, approximate = np.log(results)
    assert exact[1, 1] < np.log(1e-10)
    np.testing.assert_allclose(approximate, exact, atol=0.05 if metric == "bray" else 1e-3)


def test_gmpr_over_several_tiles_matches_its_definition(monkeypatch):
    monkeypatch.setattr(gmpr_kernel, "_MAX_TASK_COUNT", 2)
    counts = make_counts(60, 150)
    kept = np.where(counts >= 2, counts, np.nan)
    ratios = kept[:, :, None] / kept[:, None]
    logs = np.triu(np.log(np.nanmedian(ratios, axis=0)))
    is_partner = np.isfinite(ratios).sum(axis=0) >= 4
    sizes = np.exp((logs - logs.T).mean(axis=1, where=is_partner))
    with use_threads(2):
        np.testing.assert_allclose(normalize_array("gmpr", counts), counts / sizes, rtol=1e-12)


def test_paired_association_holds_one_square_matrix():
    counts, metadata = make_frames(10, 2000)
    options = {"outcome": "y", "subject": "pair", "study": "none", "adjust": "age", "method": "tss"}
    normbench.test_association(counts[:40], metadata, **options)  # imports are not measured
    tracemalloc.start()
    try:
        normbench.test_association(counts, metadata, permutations=19, n_jobs=1, **options)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 1.6 * 8 * 2000**2


def test_distances_that_do_not_fit_are_refused(monkeypatch):
    counts, metadata = make_frames(5, 1200)
    monkeypatch.setattr(memory, "get_available_memory", lambda: 15_000_000)
    message = "distances between 1,200 samples would need about 23 MB(.|\n)*`where`"
    with pytest.raises(InputError, match=message):
        normbench.inspect(counts, metadata, study="site")
    with pytest.raises(InputError, match=message):
        normbench.test_association(
            counts, metadata, outcome="y", method="tss", study="none", subject="none"
        )


@pytest.mark.parametrize(
    "arguments",
    [
        "test association --method gmpr --distance bray --adjust age --study site",
        "test differential --study site",
        "test differential --test edger --study none",
        "test differential --test ancom --study none",
        "inspect --study site --method bmc,rsim",
    ],
)
def test_output_is_identical_for_every_thread_count(cli, tmp_path, monkeypatch, arguments):
    monkeypatch.setattr(distances, "_TILE_SIZE", 32)
    monkeypatch.setattr(thinning, "_BLOCK_SAMPLES", 32)
    for module in ("thinned_lm", "peers.edger", "peers.ancom"):
        monkeypatch.setattr(f"normbench.stats.{module}._BLOCK_CELLS", 1000)
    monkeypatch.setattr("normbench.evaluation.batch_effects._TREE_COUNT", 5)
    for name, frame in zip(("counts", "samples"), make_frames(60, 90), strict=True):
        frame.to_csv(tmp_path / f"{name}.csv", index_label="sample")
    inputs = [tmp_path / "counts.csv", "--metadata", tmp_path / "samples.csv", "--samples-in-rows"]
    command = [*arguments.split(), *inputs, "--outcome", "y", "--subject", "none", "--jobs"]
    serial, threaded = cli(*command, 1), cli(*command, 3)
    assert serial.status == 0
    assert serial.out == threaded.out
