"""What a PCoA plot shows after each normalization."""

import numpy as np
from pydantic import field_validator

from normbench.data.table import Floats, Mask
from normbench.pipeline import MethodPipeline, Normalized, parse_method
from normbench.scenarios.compositional.generator import SimulatedDataset
from normbench.seeds import make_generator
from normbench.settings import OneOrMore, Settings
from normbench.stats.distances import centre_distances, compute_distances
from normbench.stats.ordination import compute_pcoa
from normbench.stats.permanova import run_permanova
from normbench.tasks.association import Distance
from normbench.tasks.base import CellResult, Metric
from normbench.tasks.compositional import CompositionalTask, get_scored_values


class OrdinationSettings(Settings):
    distance: Distance = "euclidean"
    own_scale: OneOrMore[str] = ()

    @field_validator("own_scale")
    @classmethod
    def _parse_labels(cls, methods: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(parse_method(method).label for method in methods)


class OrdinationTask(CompositionalTask[OrdinationSettings]):
    """PCoA of ``log2(x + 1)``, and the proportion of variance that each variable explains."""

    settings_type = OrdinationSettings
    metrics = tuple(
        Metric(name, "unranked")
        for name in ("group_r2", "depth_r2", "covariate_r2", "axis1_share", "axis2_share")
    )

    def compute_scores(
        self, data: SimulatedDataset, method: MethodPipeline, result: Normalized, scored: Mask
    ) -> CellResult:
        distances = compute_distances(
            self._transform_values(data, method, result, scored), self.settings.distance
        )
        centred = centre_distances(distances)
        coordinates, explained_variance = compute_pcoa(centred)
        variables = {"y": data.y[scored], "depth": data.table.totals[scored]}
        terms = {"group": variables["y"], "depth": np.log(variables["depth"])}
        if data.covariate is not None:
            variables["covariate"] = terms["covariate"] = data.covariate[scored]
        values = {f"{name}_r2": _compute_r2(centred, term) for name, term in terms.items()}
        cell = CellResult(
            {}, values | {f"axis{k + 1}_share": float(explained_variance[k]) for k in (0, 1)}
        )
        if data.iteration == 1:
            unknown = {"covariate": np.full(scored.sum(), "")}
            columns = {"axis1": coordinates[:, 0], "axis2": coordinates[:, 1]} | unknown | variables
            cell.tables["ordination"] = {
                "sample": np.compress(scored, data.table.samples).tolist(),
                **{name: column.tolist() for name, column in columns.items()},
            }
        return cell

    def _transform_values(
        self, data: SimulatedDataset, method: MethodPipeline, result: Normalized, scored: Mask
    ) -> Floats:
        values = get_scored_values(result, scored)
        if method.gives in ("log", "scores"):
            return values
        if result.factors is not None and method.label not in self.settings.own_scale:
            # Back on the scale of reads, so that the 1 in log(x + 1) means the same for all.
            values = values * result.factors.mean()
        return np.log2(values + 1)


def _compute_r2(centred: Floats, term: Floats) -> float:
    return run_permanova(centred, term, 0, make_generator(0, "unused")).r2 if np.ptp(term) else 0.0
