"""What each per-taxon test finds on the real outcome, and how far studies agree on it."""

import pandas as pd

from normbench.store.reader import Run


def summarize_replication(run: Run) -> pd.DataFrame:
    """By candidate: `discoveries`, `tested`, and with several studies two proportions.

    Over all ordered pairs of studies, `same_sign` and `opposite_significant` are the proportions
    of the first's discoveries that have the same sign in the second, and that are discoveries of
    the opposite sign there. Empty for a run without a real outcome.
    """
    discoveries = run.read_table("discoveries") if run.manifest.scenario == "implanted" else None
    if discoveries is None:
        return pd.DataFrame()
    summary = discoveries.astype({"method": str}).set_index("method")[["discoveries", "tested"]]
    if (pairs := run.read_table("replication")) is None:
        return summary
    columns = ["same_sign", "opposite_significant"]
    totals = pairs.astype({"method": str}).groupby("method")[["discoveries", *columns]].sum()
    return summary.join(totals[columns].div(totals["discoveries"], axis=0))
