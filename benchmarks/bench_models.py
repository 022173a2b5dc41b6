"""Which variants of study_rank@ensemble win on real problems that did not select them.

The reference is study_rank@ensemble with mtry sqrt(p).
Scores are leave-one-study-out AUCs, averaged over the studies. A variant is adopted for an atlas
problem if it beats the reference on the other seven; its nested gain is the mean result of these
decisions. The 16S problems take no part in the selection.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from benchmarks.harness import get_external_path, print_table
from normbench.data.table import Floats, Indices, Mask
from normbench.models import Classifier, TrainingContext, find_model
from normbench.pipeline import normalize_array

ATLAS_CASES = {
    "crc10": "CRC",
    "adenoma": "adenoma",
    "crc_adenoma": "CRC",
    "ibd4": "IBD",
    "melanoma": "yes",
    "sex": "male",
    "age_group": "older",
    "obesity": "obese",
}
KEEP_ZEROS = "study_rank:zeros=keep"


@dataclass(frozen=True, eq=False)
class Problem:
    counts: Floats
    cases: Mask
    studies: Indices
    genera: Indices


@dataclass(frozen=True)
class Member:
    """One model of an ensemble, with its input."""

    model: str
    method: str = "study_rank"
    weight: float = 1
    add_genera: bool = False
    penalty: float = 10
    mtry_factor: int = 1


def pair_members(**options: object) -> list[Member]:
    return [Member("balanced_forest", **options), Member("ridge", **options)]


FOREST, RIDGE = REFERENCE = pair_members()
BASELINE = [Member("forest", "tss")]
CANDIDATES = {
    "log@lasso": [Member("lasso", "log")],
    "reference": REFERENCE,
}
VARIANTS = {
    "zeros kept at 0": pair_members(method=KEEP_ZEROS),
    "genus sums as extra features": pair_members(add_genera=True),
    "mtry doubled": [Member("balanced_forest", mtry_factor=2), RIDGE],
    "forest weight 2/3": [FOREST, Member("ridge", weight=0.5)],
    "forest weight 1/3": [FOREST, Member("ridge", weight=2)],
    "ridge penalty 3": [FOREST, Member("ridge", penalty=3)],
    "ridge penalty 30": [FOREST, Member("ridge", penalty=30)],
    "ridge on presence": [FOREST, Member("ridge", "presence")],
    "ridge on log(p + 1e-5)": [FOREST, Member("ridge", "pseudo_count")],
}


def read_tsv(*parts: str) -> pd.DataFrame:
    return pd.read_csv(
        get_external_path("data", *parts), sep="\t", index_col=0, dtype={"sample": str}
    )


def make_problem(
    counts: pd.DataFrame, genera: object, cases: pd.Series, studies: pd.Series
) -> Problem:
    codes = pd.factorize(studies[cases.index], sort=True)[0], pd.factorize(genera)[0]
    return Problem(counts[cases.index].to_numpy(float), cases.to_numpy(bool), *codes)


def iter_atlas_problems() -> Iterator[Problem]:
    for name, case in ATLAS_CASES.items():
        counts, samples = (
            read_tsv("atlas", name, file) for file in ("counts.tsv.gz", "samples.tsv")
        )
        genera = counts.index.str.split("_").str[0]
        yield make_problem(counts, genera, samples.outcome == case, samples.study)


def load_16s(name: str) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame]:
    """One sample per subject with over 1,000 reads, and the variants in 5 or more of them."""
    counts, samples = read_tsv(name, "counts.tsv.gz"), read_tsv(name, "samples.tsv")
    samples = samples[counts[samples.index].sum() > 1000].drop_duplicates("subject")
    counts = counts[(counts[samples.index] > 0).sum(axis=1) >= 5]
    taxonomy = read_tsv(name, "taxonomy.tsv").loc[counts.index].fillna("")
    return counts, taxonomy.family + taxonomy.genus, samples


def select_extremes(values: pd.Series, low: float, high: float) -> pd.Series:
    return values[(values <= low) | (values >= high)] >= high


def iter_16s_problems() -> Iterator[Problem]:
    """Two single studies, whose populations and districts stand in for studies."""
    *table, samples = load_16s("vangay")
    yield make_problem(*table, select_extremes(samples.bmi, 25, 27), samples.condition)
    ages = samples.age[samples.condition != "Hmong2nd"]  # all of these are under 40
    yield make_problem(*table, select_extremes(ages, 30, 42), samples.condition)
    samples = samples[samples.condition.str.contains("1st|Thai")]
    is_immigrant = samples.condition.str.contains("1st")
    yield make_problem(*table, samples.ethnicity == "Hmong", is_immigrant)
    yield make_problem(*table, is_immigrant, samples.ethnicity)
    *table, samples = load_16s("he")
    regions = samples.district.rank(method="dense").sub(1) // 3
    yield make_problem(*table, samples.sex.dropna() == "male", regions)
    yield make_problem(*table, select_extremes(samples.bmi, 20.5, 23), regions)


def make_features(problem: Problem, member: Member) -> tuple[Floats, Mask]:
    """The normalized values of all studies, and where the counts are positive."""
    counts = problem.counts
    if member.add_genera:
        sums = pd.DataFrame(counts).groupby(problem.genera).sum().to_numpy()
        counts = np.vstack([counts, sums[np.bincount(problem.genera) > 1]])
    if member.method == "presence":
        return (counts > 0).astype(float), counts > 0
    if member.method == "pseudo_count":
        return np.log(counts / counts.sum(axis=0) + 1e-5), counts > 0
    studies = tuple(map(str, problem.studies))
    return normalize_array(member.method, counts, batches=studies), counts > 0


@cache
def predict_held_out(problem: Problem, member: Member) -> Floats:
    """Each sample's score from the other studies, on the scale that the ensemble averages."""
    (values, is_present), scores = make_features(problem, member), np.empty(len(problem.cases))
    for study in np.unique(problem.studies):
        train = problem.studies != study
        presence_counts = is_present[:, train].sum(axis=1)
        rows = presence_counts > 0
        mtry = int(member.mtry_factor * rows.sum() ** 0.5)
        model = find_model(member.model, Classifier(mtry=mtry))
        model.relative_penalty = member.penalty
        labels = problem.cases[train], None, int(study), problem.studies[train]
        fitted = model.fit(TrainingContext(*labels, presence_counts[rows]), values[rows][:, train])
        scores[~train] = fitted.predict_raw(values[rows][:, ~train])
    return scores / 4 if member.model == "ridge" else scores


def compute_aucs(problems: list[Problem], members: list[Member]) -> Floats:
    aucs = []
    for problem in problems:
        scores = sum(member.weight * predict_held_out(problem, member) for member in members)
        tests = [problem.studies == study for study in np.unique(problem.studies)]
        aucs.append(np.mean([roc_auc_score(problem.cases[test], scores[test]) for test in tests]))
    return np.array(aucs)


def format_gains(*gains: float) -> list[str]:
    return [f"{1000 * gain:.1f}" for gain in gains]


def main() -> None:
    if not get_external_path():
        print("bench_models needs the cohorts in NORMBENCH_TEST_DATA")
        return
    atlas, amplicon = list(iter_atlas_problems()), list(iter_16s_problems())

    def compute_gains(members: list[Member], reference: list[Member]) -> list[Floats]:
        return [
            compute_aucs(item, members) - compute_aucs(item, reference)
            for item in (atlas, amplicon)
        ]

    def summarize_candidate(name: str) -> list[str]:
        gains, amplicon_gains = compute_gains(CANDIDATES[name], BASELINE)
        return [name, *format_gains(*gains, gains.mean(), amplicon_gains.mean())]

    def summarize_variant(name: str) -> list[str]:
        gains, amplicon_gains = compute_gains(VARIANTS[name], REFERENCE)
        nested_gain = np.mean(gains * (gains.sum() - gains > 0))
        standard_error = gains.std(ddof=1) / len(gains) ** 0.5
        return [
            name,
            *format_gains(gains.mean(), standard_error, nested_gain, amplicon_gains.mean()),
        ]

    header = ["candidate", *ATLAS_CASES, "atlas", "16S"]
    print_table("AUC gain over tss@forest, x 1000", header, map(summarize_candidate, CANDIDATES))
    header = ["variant", "atlas", "standard error", "nested", "16S"]
    print_table("AUC gain over the reference, x 1000", header, map(summarize_variant, VARIANTS))
