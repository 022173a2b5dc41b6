"""The runs in results/published/ open, and are runs of the specs that we ship."""

from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from normbench.evaluation.atlas import derive_atlas_prior, load_atlas_prior
from normbench.evaluation.recommendation import compute_recommendation
from normbench.spec import load_spec
from normbench.store.reader import open_run

ROOT = Path(__file__).parents[2]
PUBLISHED = ROOT / "results" / "published"
CONFIGS = [
    path for name in ("paper", "atlas") for path in sorted(ROOT.glob(f"configs/{name}/*.yaml"))
]


def read_ranks(cli, *arguments):
    return pd.read_csv(StringIO(cli("rank", *arguments, "--format", "csv").out))


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: config.stem)
def test_a_published_run_differs_from_its_config_in_iterations_at_most(config):
    stored = PUBLISHED / f"{config.parent.name}-{config.stem}" / "spec.yaml"
    iterations = yaml.safe_load(stored.read_bytes())["iterations"]
    assert load_spec(stored).dump(ROOT) == load_spec(config, iterations=iterations).dump(ROOT)


@pytest.mark.parametrize("name", ["paper-crc", "paper-rsim-2d", "paper-rsim-4b"])
def test_the_summary_alone_gives_the_stored_ranks(cli, name):
    result = read_ranks(cli, PUBLISHED / name)
    stored = pd.read_csv(PUBLISHED / name / "ranks.csv")
    expected = stored[stored["metric"] == result["metric"][0]]
    pd.testing.assert_frame_equal(result, expected, check_dtype=False)


def test_type_1_error_is_not_pooled_with_power(cli):
    result = read_ranks(cli, PUBLISHED / "paper-rsim-4a", PUBLISHED / "paper-rsim-4b")
    assert set(result["experiment"]) == {"paper-rsim-4a", "paper-rsim-4b"}


@pytest.mark.parametrize("kind", ["binary", "multiclass", "continuous"])
def test_the_shipped_prior_is_that_of_the_published_atlas(kind):
    runs = [open_run(path) for path in sorted(PUBLISHED.glob("atlas-*"))]
    shipped, derived = load_atlas_prior(kind), derive_atlas_prior(runs, kind)
    assert (shipped.problems, shipped.candidates) == (derived.problems, derived.candidates)
    np.testing.assert_allclose(shipped.mean, derived.mean, atol=2e-5)
    np.testing.assert_allclose(shipped.covariance, derived.covariance, atol=2e-8)


@pytest.mark.parametrize(("name", "has_signal"), [("crc10", True), ("melanoma", False)])
def test_a_published_run_gets_a_recommendation_without_its_predictions(name, has_signal):
    result = compute_recommendation(open_run(PUBLISHED / f"atlas-{name}"))
    assert (result.prior, result.has_signal) == ("atlas", has_signal)
    assert result.ci_low < result.expected_gain < result.ci_high


def test_they_all_rank_and_stay_small(cli):
    assert cli("rank", PUBLISHED).status == 0
    assert sum(path.stat().st_size for path in PUBLISHED.rglob("*.*")) < 8_000_000
