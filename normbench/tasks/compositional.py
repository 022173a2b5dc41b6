"""The base of the tasks that score the compositional scenario's tables."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import numpy as np

from normbench.data.dataset import Dataset
from normbench.data.table import Floats, Mask
from normbench.errors import NotApplicable, log_notice
from normbench.pipeline import MethodPipeline, Normalized
from normbench.pipeline.candidate import Candidate
from normbench.scenarios.base import SettingsT
from normbench.scenarios.compositional.generator import SimulatedDataset
from normbench.tasks.base import CellResult, Task, capture_errors


class CompositionalTask(Task[SettingsT, SimulatedDataset]):
    """Normalizes the whole table with each method, which sees neither groups nor y."""

    @abstractmethod
    def compute_scores(
        self, data: SimulatedDataset, method: MethodPipeline, result: Normalized, scored: Mask
    ) -> CellResult:
        """One method's scores on the `scored` samples."""

    def score(
        self, data: SimulatedDataset, candidates: Sequence[Candidate]
    ) -> Mapping[str, list[CellResult]]:
        return {item.label: [self._score_method(data, item.method)] for item in candidates}

    def get_details(self) -> Mapping[str, Any]:
        return self.settings.model_dump(mode="json")

    def _score_method(self, data: SimulatedDataset, method: MethodPipeline) -> CellResult:
        cell = CellResult({}, notices=list(data.notices))
        with capture_errors(cell):
            scores = self.compute_scores(data, method, *normalize_dataset(data, method))
            cell.values, cell.tables = scores.values, scores.tables
        return cell


def normalize_dataset(data: SimulatedDataset, method: MethodPipeline) -> tuple[Normalized, Mask]:
    """Normalize all samples, and select those to score. Only an oracle is given the truth."""
    differential = None if method.ranked else tuple(compress(data.table.taxa, data.differential))
    result = method.normalize(Dataset(data.table, differential=differential), seed=data.seed)
    scored = data.group > 0
    if result.partnerless is not None and result.partnerless[scored].any():
        log_notice("Samples without a partner have no factor, and were left out of its scores.")
        scored &= ~result.partnerless
    if np.bincount(data.group[scored], minlength=3)[1:].min() < 2:
        raise NotApplicable("it finds a factor for fewer than two samples of a group")
    return result, scored


def get_scored_values(result: Normalized, scored: Mask) -> Floats:
    """The normalized values of the scored samples."""
    return result.table.values if scored.all() else result.table.values.compress(scored, axis=1)
