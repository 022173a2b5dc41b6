"""The prose that is specific to comparing per-taxon tests on implanted effects."""

from collections.abc import Iterator

import pandas as pd

from normbench.evaluation.replication import summarize_replication
from normbench.store.reader import Run

_EFFECTS = {
    "none": "no change",
    "depth": "{ratio:.3g} times fewer reads",
    "richness": "loss of half the occurrences of taxa in under 10% of samples",
    "increase": "a 6-fold increase of a random fifth of the common taxa",
    "weak": "a 2-fold increase of a random fifth",
    "both": "6-fold changes of a random fifth in both directions",
    "bloom": "a 6-fold increase of the most abundant tenth",
    "prevalence": "loss of half the occurrences of a random fifth",
    "increase+depth": "the 6-fold increase with the lower depth",
}
_GENERATORS = {
    "multinomial": "the real samples' proportions",
    "lognormal": "a zero-inflated log-normal model of the table, with varying fold changes",
}


def describe_implantation(run: Run) -> str:
    """The sentences of the methods paragraph that say how the tables were generated."""
    details, points = run.manifest.details, run.manifest.details["conditions"]
    groups = [
        "by permuting the outcome among the subjects of each study and batch"
        if sizes == "permuted"
        else "as {} cases and {} controls drawn at random".format(*sizes.split(":"))
        for sizes in points["groups"]
    ]
    effects = [_EFFECTS[name].format(ratio=details["depth_ratio"]) for name in points["effect"]]
    return (
        f"From a table of {details['samples']:,} samples and {details['taxa']:,} taxa, groups were "
        f"formed {', or '.join(groups)}. The cases then had one of these: {'; '.join(effects)}. "
        "Common taxa are those in at least 20% of samples. Multinomial reads were drawn at half "
        "of each sample's depth (at most 150,000) from "
        f"{', or from '.join(_GENERATORS[name] for name in points['generator'])}. Taxa with a "
        f"prevalence of at least {details['min_prevalence']:g} were tested."
    )


def describe_observed(run: Run, label: str) -> Iterator[str]:
    """What a candidate finds on the real outcome."""
    summary = summarize_replication(run)
    if label not in summary.index:
        return
    row, counts = summary.loc[label], summary["discoveries"]
    others = f" (the candidates range from {counts.min():,} to {counts.max():,})"
    yield (
        f"On the real outcome it finds {row['discoveries']:,.0f} of "
        f"{row['tested']:,.0f} taxa{others if len(counts) > 1 else ''}."
    )
    if pd.notna(row.get("same_sign")):
        yield (
            f"Of a single study's discoveries, {row['same_sign']:.0%} have the same sign in "
            f"another study (chance is 50%), and {row['opposite_significant']:.1%} are significant "
            "there with the opposite sign."
        )
