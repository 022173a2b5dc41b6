"""FDR and sensitivity of thinned_lm in designs chosen to break it.

python -m benchmarks.stress_thinned_lm COUNTS [COUNTS ...] [--repeats N]

Each trial draws samples of one table at random, labels them at random, changes the abundances of
the cases, and draws new reads at half of each sample's depth.
"""

import argparse
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from normbench.data.table import Floats, Mask
from normbench.errors import collect_notices
from normbench.formatting import format_table
from normbench.io import load_dataset
from normbench.seeds import make_generator
from normbench.stats.design import Design, make_design
from normbench.stats.thinned_lm import ThinnedLinearModelTest

LEVEL = 0.1


@dataclass(frozen=True)
class Scenario:
    changed: float = 0.2
    """The proportion of the taxa in at least 20% of the samples that change."""
    fold_changes: tuple[float, ...] = (6.0,)
    selection: str = "random"
    dropout: float = 0.0
    depth_ratio: float = 1.0
    group_sizes: tuple[int, int] = (100, 100)
    taxon_count: int | None = None
    design: str = "groups"


SCENARIOS = {
    "null": Scenario(0),
    "null, 15 against 100": Scenario(0, group_sizes=(15, 100)),
    "null, 4 against 4": Scenario(0, group_sizes=(4, 4)),
    "null, depth 1/100": Scenario(0, depth_ratio=0.01),
    "null, depth 1/20, 10 against 190": Scenario(0, depth_ratio=0.05, group_sizes=(10, 190)),
    "null, 12 taxa": Scenario(0, taxon_count=12),
    "increase": Scenario(),
    "decrease": Scenario(fold_changes=(1 / 6,)),
    "twofold": Scenario(fold_changes=(2,)),
    "both directions": Scenario(0.4, (6, 1 / 6)),
    "bloom": Scenario(0.1, selection="abundant"),
    "40% increase": Scenario(0.4),
    "40% decrease": Scenario(0.4, (1 / 6,)),
    "70% change, both directions": Scenario(0.7, (3, 6, 12, 1 / 4)),
    "60% increase": Scenario(0.6),
    "prevalence": Scenario(fold_changes=(1,), dropout=0.6),
    "correlated": Scenario(selection="correlated"),
    "depth 1/100": Scenario(depth_ratio=0.01),
    "15 against 100": Scenario(group_sizes=(15, 100)),
    "8 against 8": Scenario(fold_changes=(30,), group_sizes=(8, 8)),
    "250 against 250": Scenario(group_sizes=(250, 250)),
    "30 taxa": Scenario(taxon_count=30),
    "12 taxa": Scenario(taxon_count=12),
    "continuous": Scenario(fold_changes=(20,), design="continuous"),
    "paired": Scenario(group_sizes=(30, 30), design="paired"),
    "proportions": Scenario(design="proportions"),
}


def select_taxa(proportions: Floats, scenario: Scenario, rng: np.random.Generator) -> Mask:
    common = np.flatnonzero((proportions > 0).mean(axis=1) >= 0.2)
    scores = rng.random(len(common))
    if scenario.selection == "abundant":
        scores = proportions[common].mean(axis=1)
    elif scenario.selection == "correlated":
        scores = np.corrcoef(proportions[common] ** 0.25)[scores.argmax()]
    selected = common[np.argsort(-scores)[: round(scenario.changed * len(common))]]
    return np.isin(np.arange(len(proportions)), selected)


def simulate_trial(
    table: Floats, scenario: Scenario, rng: np.random.Generator
) -> tuple[Floats, Design, Mask]:
    """Return counts, their design, and which taxa changed."""
    x = np.repeat([1.0, 0.0], scenario.group_sizes)
    subjects = np.arange(len(x))
    if scenario.design == "continuous":
        x = rng.random(len(x))
    elif scenario.design == "paired":
        subjects %= len(x) // 2
    counts = table[:, rng.permutation(table.shape[1])[subjects % table.shape[1]]]
    counts = counts[counts.any(axis=1)]
    if scenario.taxon_count:
        counts = counts[np.argsort(-np.sqrt(counts).sum(axis=1))[: scenario.taxon_count]] + 1e-9
    depths = np.minimum(counts.sum(axis=0) / 2, 150_000) * scenario.depth_ratio**x
    changed = select_taxa(counts / counts.sum(axis=0), scenario, rng)
    factors = rng.choice(scenario.fold_changes, (changed.sum(), 1)) ** x
    counts[changed] *= factors * (rng.random(factors.shape) >= scenario.dropout * x)
    if scenario.design == "paired":
        counts *= rng.lognormal(0, 0.7, counts.shape)
    reads = rng.multinomial(np.ceil(depths).astype(int), (counts / counts.sum(axis=0)).T).T * 1.0
    if scenario.design == "proportions":
        reads /= reads.sum(axis=0)
    return reads, make_design(x, subjects=subjects), changed


def score_scenario(table: Floats, name: str, repeats: int, seed: int) -> Floats:
    """Return each trial's false discovery proportion and sensitivity."""
    scores = []
    for repeat in range(repeats):
        rng = make_generator(seed, name, repeat)
        counts, design, changed = simulate_trial(table, SCENARIOS[name], rng)
        tested = design.find_prevalent_taxa(counts, 0.1)
        with collect_notices():
            result = ThinnedLinearModelTest().run(counts, design, tested)
        is_true = changed[tested][result.find_discoveries(LEVEL)]
        scores.append(
            ((~is_true).sum() / max(len(is_true), 1), is_true.sum() / max(changed.sum(), 1))
        )
    return np.array(scores)


def load_counts(path: str) -> Floats:
    """Pool the taxa in under 2% of the samples, which only add to the totals."""
    counts = load_dataset(path, min_depth=1000).table.values
    is_rare = (counts > 0).mean(axis=1) < 0.02
    return np.vstack([counts[~is_rare], counts[is_rare].sum(axis=0)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+")
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    tables = [load_counts(path) for path in arguments.tables]
    columns = defaultdict(list)
    for name in SCENARIOS:
        scores = np.array(
            [score_scenario(t, name, arguments.repeats, arguments.seed) for t in tables]
        )
        proportions = scores[..., 0]
        columns["scenario"].append(name)
        columns["FDR"].append(f"{proportions.mean():.3f}")
        columns["SE"].append(f"{proportions.std() / np.sqrt(proportions.size):.3f}")
        columns["FDR by table"].append(" ".join(f"{x:.2f}" for x in proportions.mean(axis=1)))
        columns["sensitivity"].append(f"{scores[..., 1].mean():.2f}")
    print(*format_table(columns), sep="\n")


if __name__ == "__main__":
    main()
