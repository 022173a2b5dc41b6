"""How well size factors recover the true sampling fractions."""

import numpy as np

from normbench.data.table import Mask
from normbench.errors import NotApplicable
from normbench.pipeline import MethodPipeline, Normalized
from normbench.scenarios.compositional.generator import SimulatedDataset
from normbench.settings import Settings
from normbench.tasks.base import CellResult, Metric
from normbench.tasks.compositional import CompositionalTask


class FactorsTask(CompositionalTask[Settings]):
    """Scores the errors ``ln(s_j / f_j)``, with the factors s scaled to the mean of f.

    `bias` is their mean in group 1 minus that in group 2 or, against a spike-in, their
    absolute mean. `spread` is their standard deviation. `misclassification` is the proportion of a
    reference set that is differential.
    """

    settings_type = Settings
    metrics = (
        Metric("bias", "nearer_zero"),
        Metric("spread", "lower"),
        Metric("misclassification", "lower"),
    )

    def compute_scores(
        self, data: SimulatedDataset, method: MethodPipeline, result: Normalized, scored: Mask
    ) -> CellResult:
        if data.fractions is None:
            raise NotApplicable("the true fractions of a table that is split by depth are unknown")
        if result.factors is None:
            raise NotApplicable("it gives no size factors")
        truth, factors, group = data.fractions[scored], result.factors[scored], data.group[scored]
        estimates = factors * truth.mean() / factors.mean()
        errors = np.log(estimates / truth)
        between_groups = errors[group == 1].mean() - errors[group == 2].mean()
        bias = abs(errors.mean()) if data.from_spike_in else between_groups
        cell = CellResult({}, {"bias": float(bias), "spread": float(errors.std(ddof=1))})
        if result.reference_set is not None and data.differential.any():
            is_differential = data.differential[result.reference_set]
            cell.values["misclassification"] = float(is_differential.mean())
        if data.iteration == 1:
            cell.tables["factors"] = {
                "sample": np.compress(scored, data.table.samples).tolist(),
                "group": group.tolist(),
                "fraction": truth.tolist(),
                "estimate": estimates.tolist(),
            }
        return cell
