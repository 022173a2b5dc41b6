"""`python -m benchmarks.gap_simulations`: why the paper's AUCs are higher in scenarios 2 and 3.

Draws the tables in R, since it matters how one seed's numbers fall there, and scores tss with our
forest. Each row changes one of the things in which the paper's scripts differ from our scenarios.
"""

import numpy as np
from scipy.stats import sem, t

from benchmarks.fit_concentration import load_controls
from benchmarks.harness import evaluate_in_r, print_table
from normbench.data.table import Floats
from normbench.io import read_taxonomy
from normbench.io.datasets import fetch_dataset
from normbench.models import TrainingContext
from normbench.models.classifiers import Classifier
from normbench.tasks.scores import compute_metrics

ITERATIONS = 100
CASES = np.repeat([False, True], 50)
DRAW = """
    set.seed(1234); disease <- sample(length(p), 10)
    set.seed(1234); spare <- sample(seq_along(p)[-disease], 10)
    set.seed(1); fresh <- sample(1e9, 1e5); used <- 0
    seed <- function(shared) set.seed(if (one_seed) shared else fresh[used <<- used + 1])
    group <- function(taxa, fold, number) {
        v <- replace(p, taxa, p[taxa] * rep(c(fold, 1 / fold), each = 5))
        seed(number)
        proportions <- matrix(rgamma(50 * length(v), 1e6 * v / sum(v)), length(v))
        sapply(1:50, function(i) { seed(i); rmultinom(1, 1e6, proportions[, i]) })
    }
    for (i in seq_len(iterations)) {
        set.seed(fresh[used <- used + 1])
        kept <- if (keep_first) c(1, 6) else sample(5, 2, replace = TRUE) + c(0, 5)
        other <- if (overlap == 10) disease else replace(disease, -kept, spare[1:8])
        train <- c(group(disease, 1, i), group(disease, ed, i))
        test <- c(group(other, 1, i + 100), group(other, ed, i + 100))
        cat(paste(c(train, test), collapse = " "), "")
    }"""
CONDITIONS = [  # ed, overlap, one_seed, keep_first
    (1.02, 10, False, False),
    (1.02, 10, True, False),
    (1.06, 2, False, False),
    (1.06, 2, False, True),
    (1.06, 2, True, True),
    (1.02, 2, True, True),
]


def load_template() -> Floats:
    """In the order of the lineages, as the scripts' merged table has it."""
    table = load_controls("FengQ_2015")
    lineages = read_taxonomy(fetch_dataset("crc") / "taxonomy.tsv")
    order = np.argsort(["|".join(lineages[taxon]).lower() for taxon in table.taxa])
    return table.values.sum(axis=1)[order] / table.values.sum()


def compute_auc(counts: Floats, seed: int) -> float:
    """Of a training study followed by a test study, taxa x samples."""
    train, test = np.hsplit(counts / counts.sum(axis=0), 2)
    is_present = train.any(axis=1)
    forest = Classifier().make_model().fit(TrainingContext(CASES, None, seed), train[is_present])
    return compute_metrics(CASES, forest.predict_scores(test[is_present]))["auc"]


def score_condition(
    p: Floats, ed: float, overlap: int, one_seed: bool, keep_first: bool
) -> list[object]:
    settings = f"""ed <- {ed}; overlap <- {overlap}; iterations <- {ITERATIONS}
        one_seed <- {int(one_seed)}; keep_first <- {int(keep_first)}"""
    studies = np.reshape(evaluate_in_r(settings + DRAW, p=p), (ITERATIONS, -1, len(p)))
    aucs = [compute_auc(counts.T, seed) for seed, counts in enumerate(studies)]
    margin = t.ppf(0.975, ITERATIONS - 1) * sem(aucs)
    return [str(ed), overlap, one_seed, keep_first, f"{np.mean(aucs):.2f} ± {margin:.2f}"]


if __name__ == "__main__":
    proportions = load_template()
    header = ["ed", "overlap", "shared seeds", "first taxa kept", "AUC"]
    print_table(
        "tss", header, (score_condition(proportions, *condition) for condition in CONDITIONS)
    )
