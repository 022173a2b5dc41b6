"""How often the recommendation errs, and how often it finds a true gain, on simulated runs."""

import sys
from collections.abc import Callable
from itertools import cycle, islice

import numpy as np

from benchmarks.atlas import compute_mean_scores, open_problems, select_problems
from benchmarks.harness import print_table
from benchmarks.publish import PUBLISHED
from normbench.evaluation.atlas import AtlasPrior, derive_atlas_prior
from normbench.evaluation.recommendation import Recommendation, compute_recommendation
from normbench.seeds import make_generator
from normbench.store.reader import Run
from tests.results.synthetic_runs import make_metric_rows, make_run, simulate_cohort_run

GAIN = 0.05
HEADER = (
    "equal: any significant",
    "equal: CI covers",
    "gain: significant",
    "gain: recommended",
    "gain: CI covers",
)
COHORT_DESIGNS = [(4, 0, 26), (8, 0, 26), (2, 0, 26), (1, 0, 26), (4, 0.02, 26), (4, 0, 2)]
"""Studies, the sd of a candidate's AUC between them, and candidates."""
ATLAS_DESIGNS = [(2, 0), (4, 0), (8, 0), (4, 0.02)]
ATLAS_DETAILS = {"pairing": "frozen", "classifier_name": "forest"}
Simulator = Callable[[np.random.Generator, dict[str, float]], Run]


def make_cohort_simulator(study_count: int, heterogeneity: float, **fields) -> Simulator:
    names = [f"study{number}" for number in range(study_count)]
    return lambda rng, aucs: simulate_cohort_run(
        rng, aucs, names, heterogeneity=heterogeneity, pairwise=study_count == 2, **fields
    )


def make_grid_simulator(iterations: int) -> Simulator:
    """Six conditions, which share half of their noise; methods' noise differs up to fourfold."""

    def simulate_run(rng: np.random.Generator, aucs: dict[str, float]) -> Run:
        shape = (len(aucs), iterations)
        noise = rng.normal(size=(6, *shape)) + rng.normal(size=shape)
        sds = np.geomspace(0.04, 0.01, len(aucs))
        values = np.array([*aucs.values()])[:, None] + sds[:, None] * noise / 2**0.5
        return make_run(make_metric_rows(values, [*aucs]))

    return simulate_run


def is_gain_covered(result: Recommendation, aucs: dict[str, float]) -> bool:
    """The baseline's gain is 0 by definition, so the CI judged then is that of the runner-up."""
    label = result.recommended
    if label == "tss":
        label = result.candidates.index.drop("tss")[0]
    low, high = result.candidates.loc[label, ["ci_low", "ci_high"]]
    return low <= aucs[label] - aucs["tss"] <= high


def list_atlas_truths() -> list[tuple[dict[str, float], AtlasPrior]]:
    """Each binary problem's gains added to an AUC of 0.75, and the prior of the other problems."""
    problems = select_problems(open_problems(PUBLISHED), "binary")
    scores = compute_mean_scores(problems)
    aucs = 0.75 + scores - scores.loc["tss"]
    return [
        (aucs[name].to_dict(), derive_atlas_prior([x for x in problems.values() if x is not run]))
        for name, run in problems.items()
    ]


def measure_atlas_coverage(design: tuple[int, float], trials: int) -> list[str]:
    """With the atlas prior, and with the exchangeable prior on the same runs."""
    simulate = make_cohort_simulator(*design, details=ATLAS_DETAILS)
    rng, covered = make_generator(1, "atlas", *design), []
    for aucs, prior in islice(cycle(list_atlas_truths()), trials):
        run = simulate(rng, aucs)
        results = (compute_recommendation(run, prior=choice) for choice in (prior, "none"))
        covered.append([is_gain_covered(result, aucs) for result in results])
    return [f"{rate:.1%}" for rate in np.mean(covered, axis=0)]


def run_trial(simulate: Simulator, rng: np.random.Generator, count: int, gain: float) -> list[bool]:
    """`count` candidates with an AUC of 0.75, the last of which gains `gain`."""
    labels = ["tss", *(f"m{number}" for number in range(2, count))]
    aucs = dict.fromkeys(labels, 0.75) | {"new": 0.75 + gain}
    result = compute_recommendation(simulate(rng, aucs))
    covers = is_gain_covered(result, aucs)
    if not gain:
        return [bool(result.significant), covers]
    return ["new" in result.significant, result.recommended == "new", covers]


def measure_rates(simulate: Simulator, count: int, trials: int, *identity: object) -> list[str]:
    rates = []
    for gain in (0, GAIN):
        rng = make_generator(1, "gain" if gain else "equal", count, *identity)
        rates += [*np.mean([run_trial(simulate, rng, count, gain) for _ in range(trials)], axis=0)]
    return [f"{rate:.1%}" for rate in rates]


def main(trials: int = 200) -> None:
    print_table(
        f"Cohorts of 150 subjects, AUC 0.75 and a gain of {GAIN}, {trials} trials each",
        ("studies", "sd between studies", "candidates", *HEADER),
        (
            [*design, count, *measure_rates(make_cohort_simulator(*design), count, trials, *design)]
            for *design, count in COHORT_DESIGNS
        ),
    )
    print_table(
        f"Simulations of 6 conditions, {trials} trials each",
        ("iterations", "candidates", *HEADER),
        (
            [number, count, *measure_rates(make_grid_simulator(number), count, trials, number)]
            for number, count in ((3, 2), (3, 26), (10, 26))
        ),
    )
    print_table(
        f"The gains of an atlas problem that is left out of the prior, {trials} trials each",
        ("studies", "sd between studies", "atlas prior: CI covers", "no prior: CI covers"),
        ([*design, *measure_atlas_coverage(design, trials)] for design in ATLAS_DESIGNS),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
