"""One cell of scenario 1 against caret with ranger: Gini, 3 mtry values, 10 folds, 1000 trees."""

from itertools import count
from pathlib import Path

import numpy as np

from benchmarks.harness import Timer, make_r_timer, make_timer, print_table, time_interleaved
from normbench.spec import load_spec

SPEC = Path(__file__).parents[1] / "configs" / "scenario1.yaml"
CARET = """grid <- data.frame(mtry = floor(seq(2, ncol(x), length.out = 3)), splitrule = "gini",
                              min.node.size = 1)
    fit <- train(x, factor(ifelse(cases, "case", "control")), method = "ranger", tuneGrid = grid,
                 trControl = trainControl("cv", 10, classProbs = TRUE), num.trees = 1000,
                 num.threads = 1)
    predict(fit, test, type = "prob")"""
NAMES = 'colnames(x) <- colnames(test) <- paste0("t", seq_len(ncol(x)))'
POINTS = [(0.05, 1.02), (0.25, 1.04), (0.6, 1.06)]


class CellBenchmark:
    """Simulating, normalizing, tuning, fitting and scoring, as a worker does them."""

    def __init__(self, *overrides: str) -> None:
        self.spec = load_spec(SPEC, overrides)
        self.scenario, self.task = self.spec.make_scenario(), self.spec.make_task()
        self.points = self.scenario.list_points()

    def compute_aucs(self, point: int, iteration: int) -> list[float]:
        data = self.scenario.make_data(self.points[point], iteration)
        scored = self.task.score(data, self.spec.methods)
        return [results[0].values["auc"] for results in scored.values()]

    def make_timer(self) -> Timer:
        """Seconds per cell; each round draws new tables, so that no cache is hit."""
        self.compute_aucs(0, 1)
        iterations = count(2)
        timer = make_timer(lambda: self.compute_aucs(0, next(iterations)))
        return lambda: timer() / len(self.spec.methods)

    def make_caret_timer(self) -> Timer | None:
        split = self.scenario.make_data(self.points[0], 2).splits[0]
        train, test = split.train.table, split.tests[0].table
        x, new = (table.reindex_taxa(train.taxa).values / table.totals for table in (train, test))
        return make_r_timer("caret", CARET, NAMES, x=x.T, test=new.T, cases=split.train.cases)


def measure_row(ep: float, ed: float) -> list[object]:
    grid = f"grid={{ep: [{ep}], ed: [{ed}]}}"
    default, tuned = (
        CellBenchmark(grid),
        CellBenchmark(grid, "methods=[tss]", "classifier.tuning=cv"),
    )
    caret = tuned.make_caret_timer()
    caret_seconds = caret() if caret else None
    normbench_seconds = time_interleaved(
        {"cv": tuned.make_timer(), "default": default.make_timer()}
    ).values()
    ratios = [caret_seconds and caret_seconds / seconds for seconds in normbench_seconds]
    return [f"ep {ep}, ed {ed}", caret_seconds, *normbench_seconds, *ratios]


def compute_mean_auc(tuning: str) -> float:
    cells = CellBenchmark("methods=[tss, tmm, blom, bmc]", f"classifier.tuning={tuning}")
    return float(np.mean([cells.compute_aucs(point, 1) for point in range(len(cells.points))]))


def main() -> None:
    header = ["cell", "caret", "tuning: cv", "default", "speedup with cv", "speedup by default"]
    print_table("A cell of scenario 1: seconds", header, (measure_row(*point) for point in POINTS))
    aucs = ([tuning, f"{compute_mean_auc(tuning):.4f}"] for tuning in ("cv", "oob"))
    print_table("Mean AUC of four methods over the grid of scenario 1", ["tuning", "AUC"], aucs)
