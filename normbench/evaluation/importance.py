"""Taxa's permutation importances, summarized over the held-out studies."""

import numpy as np
import pandas as pd


def average_by_study(rows: pd.DataFrame, key: str, column: str) -> pd.DataFrame:
    """The means of `column`, test studies x values of `key`, in their order of appearance."""
    keys = [rows["test"].astype(str), rows[key].astype(str)]
    means = rows[column].astype(float).groupby(keys).mean().unstack()
    return means.reindex(index=keys[0].unique(), columns=keys[1].unique())


def summarize_importances(rows: pd.DataFrame) -> pd.DataFrame:
    """One row for each taxon of importance.csv.gz, most important first.

    `importance` is the mean over all conditions, counting 0 where a model lacked the taxon.
    `direction` is the side on which it is higher by its mean `effect`: `case`, `control` or `none`.
    `agreeing_studies` of the `studies` test studies have an effect of that sign.
    """
    fit_count = len(rows.drop_duplicates(rows.columns.intersection(["train", "test", "iteration"])))
    effects = average_by_study(rows, "taxon", "effect")
    signs = np.sign(effects.mean()).fillna(0)
    columns = {
        "importance": rows["importance"].groupby(rows["taxon"].astype(str)).sum() / fit_count,
        "direction": signs.map({1: "case", -1: "control", 0: "none"}),
        "agreeing_studies": (effects * signs > 0).sum(),
        "studies": len(effects),
    }
    table = pd.DataFrame(columns, effects.columns).reset_index(names="taxon")
    return table.sort_values("importance", ascending=False, kind="stable", ignore_index=True)
