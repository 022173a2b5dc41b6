"""The tables and sentences of a comparison of batch corrections."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from normbench.data.dataset import Covariate, Dataset
from normbench.evaluation.batch_effects import (
    DISTANCE,
    MAX_INFLATION,
    Correction,
    recommend_correction,
)
from normbench.formatting import format_list, format_table

HEADINGS = {
    "study_r2": "study R2",
    "outcome_r2": "outcome R2",
    "study_auc": "study AUC",
    "effect_correlation": "effect r",
    "removal": "removal",
    "preservation": "preservation",
    "score": "score",
    "inflation": "inflation",
}
_MIN_CONFOUNDING = 0.1


def format_measure(column: str, value: float) -> str:
    if np.isnan(value):
        return "-"
    return f"{value:.2%}" if column.endswith("_r2") else f"{value:.2f}"


@dataclass(frozen=True, eq=False)
class BatchComparison:
    dataset: Dataset
    outcome_name: str | None
    outcome: Covariate | None
    confounding: float
    """The proportion of the outcome's variance that lies between studies."""
    corrections: Sequence[Correction]
    """`none` first."""
    skips: Mapping[str, str]
    options: Mapping[str, Sequence[str]]
    """The options with which `normalize` runs each method as it was measured."""

    @cached_property
    def recommended(self) -> Correction | None:
        """None without a choice, or without a measure of what a correction preserves."""
        if len(self.corrections) < 2 or np.isnan(self.corrections[0].measures.preservation):
            return None
        return recommend_correction(self.corrections)

    def tabulate_measures(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"method": item.label, "distance": DISTANCE, **item.measures._asdict()}
            | {"score": item.measures.score, "permuted_r2": item.permuted_r2}
            | {"inflation": item.inflation, "scale": item.scale}
            | {"recommended": item is self.recommended}
            for item in self.corrections
        )

    def tabulate_references(self) -> pd.DataFrame:
        names = ["adjusted_study_r2", "outcome_r2", "effect_correlation", "score"]
        rows = [
            [item.label, reference, *(getattr(measures, name) for name in names)]
            for item in self.corrections
            for reference, measures in item.references.items()
        ]
        return pd.DataFrame(rows, columns=["method", "reference_batch", *names])

    def tabulate_studies(self) -> pd.DataFrame:
        """Count each study's samples by outcome level, or summarize a continuous outcome."""
        studies = pd.Series(self.dataset.study_labels, name="study")
        if self.outcome is None:
            return studies.value_counts().sort_index().to_frame("samples")
        if isinstance(self.outcome, np.ndarray):
            groups = pd.Series(self.outcome).groupby(studies)
            return groups.agg(samples="size", mean="mean", SD="std")
        return pd.crosstab(studies, pd.Series(self.outcome))

    def state_recommendation(self) -> list[str]:
        """Return the headline, then its evidence."""
        before, best = self.corrections[0].measures, self.recommended
        if best is None:
            if len(self.corrections) < 2:
                return ["No correction was evaluated: pass `method` or `corrected`."]
            if self.outcome is None:
                return ["No recommendation: pass `outcome` to measure what a correction preserves."]
            return [f"No recommendation: {self.outcome_name} does not vary within any study."]
        if best is self.corrections[0]:
            return [
                "Recommended: none.",
                "No method that passed its controls scores clearly above the uncorrected table.",
            ]
        changes = [
            f"{HEADINGS[name]} from {format_measure(name, getattr(before, name))} to "
            f"{format_measure(name, getattr(best.measures, name))}"
            for name in ("study_r2", "study_auc", "outcome_r2")
        ]
        return [
            f"Recommended: {best.label}.",
            f"It changes {format_list(changes)}, and the taxa's effects correlate with the "
            f"uncorrected ones at {best.measures.effect_correlation:.2f}.",
        ]

    def format_command(self) -> str | None:
        best = self.recommended
        if best is None or best.label not in self.options:
            return None
        options = [*self.options[best.label]]
        if reference := self._choose_reference(best):
            options += ["--reference-batch", reference]
        return shlex.join(["normbench", "normalize", *options, "--out", "corrected.tsv"])

    def _choose_reference(self, correction: Correction) -> str | None:
        """Return the best reference batch if it beats the method's default."""
        if (name := correction.reference_batch) is None:
            return None
        default = next(iter(correction.references.values()))
        return name if correction.references[name].score > default.score else None

    def describe_references(self) -> list[str]:
        return [
            f"Best reference batch for {item.label}: {name} (screening score "
            f"{item.references[name].score:.2f}, against "
            f"{next(iter(item.references.values())).score:.2f} with the default)."
            for item in self.corrections
            if (name := item.reference_batch)
        ]

    def list_warnings(self) -> list[str]:
        warnings, name = [], self.outcome_name
        if self.outcome is not None:
            outcomes = pd.Series(self.outcome).groupby(np.array(self.dataset.study_labels))
            constant = [str(study) for study, count in outcomes.nunique().items() if count == 1]
            if constant or self.confounding >= _MIN_CONFOUNDING:
                detail = f", and it is constant in {format_list(constant, 5)}" if constant else ""
                warnings.append(
                    f"Study and {name} are confounded: study explains {self.confounding:.0%} of "
                    f"its variance{detail}. Removing the study effect removes that part of its "
                    "effect too, and no measure here can show it."
                )
        for item in self.corrections:
            if item.is_overcorrecting:
                warnings.append(
                    f"{item.label} creates effects: given a permuted {name!r} as covariate, it "
                    f"gives that an R2 of {item.permuted_r2:.2%}, {item.inflation:.1f} times its "
                    f"R2 within the uncorrected studies (the limit is {MAX_INFLATION})."
                )
        if any(not np.isnan(item.inflation) for item in self.corrections):
            warnings.append(
                f"Never test or predict {name!r} on a table corrected with it as covariate."
            )
        best = self.recommended
        if best and best.measures.study_auc > 0.75:
            warnings.append(
                f"With {best.label}, a classifier still recognizes the study (AUC "
                f"{best.measures.study_auc:.2f}), so keep the study in tests and in validation."
            )
        return warnings + [f"Skipped {label}: {reason}" for label, reason in self.skips.items()]

    def format_text(self) -> str:
        measures = self.tabulate_measures().dropna(axis=1, how="all")
        columns = {"method": measures["method"].tolist()} | {
            heading: [format_measure(name, value) for value in measures[name]]
            for name, heading in HEADINGS.items()
            if name in measures
        }
        paragraphs = [["Batch effects, on the Aitchison distance", *format_table(columns)]]
        if self.outcome is not None:
            studies = self.tabulate_studies()
            cells = {f" {name}": [f"{x:.6g}" for x in studies[name]] for name in studies}
            paragraphs.insert(0, format_table({"study": studies.index.tolist(), **cells}))
        command = self.format_command()
        commands = [f"  {command}"] if command else []
        paragraphs.append([*self.state_recommendation(), *commands, *self.describe_references()])
        paragraphs.append([f"Warning: {warning}" for warning in self.list_warnings()])
        return "\n\n".join("\n".join(lines) for lines in paragraphs if lines)
