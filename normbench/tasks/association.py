"""Power and type I error of community-level tests after each normalization."""

from typing import Annotated

from pydantic import AfterValidator, Field

from normbench.data.table import Floats, Mask
from normbench.memo import memoize
from normbench.pipeline import MethodPipeline, Normalized
from normbench.scenarios.compositional.generator import SimulatedDataset
from normbench.seeds import make_generator
from normbench.settings import Integer, Settings
from normbench.stats.distances import centre_distances, compute_distances, find_metric
from normbench.stats.mirkat import make_kernel, run_mirkat
from normbench.stats.permanova import run_permanova
from normbench.tasks.base import CellResult, Metric
from normbench.tasks.compositional import CompositionalTask, get_scored_values

LEVEL = 0.05
Distance = Annotated[str, AfterValidator(find_metric)]


class AssociationSettings(Settings):
    distance: Distance = "euclidean"
    permutations: Integer = Field(999, ge=99, le=1_000_000)


class AssociationTask(CompositionalTask[AssociationSettings]):
    """PERMANOVA and MiRKAT on the normalized values, with y as one numeric term."""

    settings_type = AssociationSettings
    revision = 1
    metrics = (
        Metric("permanova_reject", "higher", nominal=LEVEL, guard="permanova_reject"),
        Metric("mirkat_reject", "higher", nominal=LEVEL, guard="mirkat_reject"),
        Metric("permanova_p", "unranked"),
        Metric("mirkat_p", "unranked"),
    )

    def compute_scores(
        self, data: SimulatedDataset, method: MethodPipeline, result: Normalized, scored: Mask
    ) -> CellResult:
        distances = compute_distances(get_scored_values(result, scored), self.settings.distance)
        y, is_euclidean = data.y[scored], self.settings.distance == "euclidean"
        p_values = _compute_p_values(
            distances, is_euclidean, y, self.settings.permutations, data.seed
        )
        rejections = {f"{test}_reject": float(p < LEVEL) for test, p in p_values.items()}
        return CellResult({}, rejections | {f"{test}_p": float(p) for test, p in p_values.items()})


@memoize(64)  # much of a sweep of rsim's eta gives the same distances
def _compute_p_values(
    distances: Floats, is_euclidean: bool, y: Floats, permutations: int, seed: int
) -> dict[str, float]:
    centred, rng = centre_distances(distances), make_generator(seed, "permutations")
    return {
        "permanova": run_permanova(centred, y, permutations, rng).p_value,
        "mirkat": run_mirkat(make_kernel(centred, is_euclidean), y).p_value,
    }
