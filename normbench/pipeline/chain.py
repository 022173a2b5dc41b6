"""One method, or a chain of several such as `tmm+log+bmc`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from normbench.data.dataset import Dataset
from normbench.errors import InputError, NotApplicable, log_notice
from normbench.pipeline.base import ABUNDANCES, Method, format_label
from normbench.pipeline.data import Batches, MethodInput, Normalized, Scale
from normbench.pipeline.fitted import FittedPipeline, fit_steps
from normbench.pipeline.pairing import FrozenPairing, PairNormalizer, StudyPairing
from normbench.pipeline.registry import find_method
from normbench.pipeline.steps import Step, check_step_memory
from normbench.seeds import compute_digest

Pairing = Literal["study", "frozen"]

_SCALE_NAMES: dict[Scale, str] = {
    "counts": "counts",
    "proportions": "the output of tss",
    "scaled": "scaled counts",
    "log": "log values",
    "scores": "scores",
}


class MethodPipeline:
    """Methods applied in turn, each doing only the preparation that is still missing."""

    def __init__(self, methods: Sequence[Method]) -> None:
        self.methods = tuple(methods)
        self.label = "+".join(map(format_label, self.methods))
        self.steps = tuple(self._plan_steps())

    def __repr__(self) -> str:
        return f"MethodPipeline({self.label!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, MethodPipeline) and self.fingerprint == other.fingerprint

    def __hash__(self) -> int:
        return hash(self.label)

    @property
    def family(self) -> str:
        """scaling, transformation, batch or plugin; a chain's is that of its strongest step."""
        families = [method.family for method in self.methods]
        return next((name for name in ("plugin", "batch") if name in families), families[-1])

    @property
    def needs_batch(self) -> bool:
        return any(method.needs_batch for method in self.methods)

    @property
    def uses_batch(self) -> bool:
        return self.needs_batch or self.uses_reference_batch

    @property
    def uses_reference_batch(self) -> bool:
        return any(method.reference_batch != "unused" for method in self.methods)

    @property
    def uses_covariates(self) -> bool:
        return any(method.uses_covariates for method in self.methods)

    @property
    def has_frozen_form(self) -> bool:
        return all(method.has_frozen_form for method in self.methods)

    @property
    def complexity(self) -> int:
        return sum(method.complexity for method in self.methods)

    @property
    def citations(self) -> list[str]:
        return list(dict.fromkeys(method.citation for method in self.methods if method.citation))

    @property
    def gives(self) -> str:
        """counts, scaled, log or scores."""
        scale = self.steps[-1].gives
        return "scaled" if scale == "proportions" else scale

    @property
    def ranked(self) -> bool:
        return all(method.ranked for method in self.methods)

    @property
    def fingerprint(self) -> str:
        """Changes when a plugin's source or a built-in method's results change."""
        return compute_digest(self.label, [step.method.revision for step in self.steps])[:16]

    def compile_kernels(self) -> None:
        for method in self.methods:
            method.compile_kernels()

    def normalize(
        self, dataset: Dataset, seed: int = 0, reference_batch: str | None = None
    ) -> Normalized:
        """Normalize one table by itself. Every row is kept."""
        data = MethodInput.from_dataset(dataset, seed, reference_batch)
        self._require_batches(dataset, data.batches)
        if reference_batch is None and any(m.reference_batch == "required" for m in self.methods):
            data = replace(data, batches=data.batches.with_default_reference())
            largest = data.batches.names[data.batches.reference or 0]
            log_notice(f"{self.label}: the reference is the largest batch, {largest!r}.")
        check_step_memory(self.steps, data)
        for step in self.steps:
            data = step.normalize(data)
        return data.to_result(dataset.table)

    def fit_transform(
        self, train: Dataset, seed: int = 0, reference_batch: str | None = None
    ) -> tuple[FittedPipeline, Normalized]:
        """Fit every step on the taxa with reads in `train`, and return its output too."""
        if not self.has_frozen_form:
            raise NotApplicable(
                f"{self.label} has no frozen form: it must see all samples together, as it does "
                "on one table and with `pairing=study`."
            )
        return fit_steps(self.steps, train, seed, reference_batch)

    def fit(
        self,
        train: Dataset,
        pairing: Pairing = "frozen",
        seed: int = 0,
        reference_batch: str | None = None,
    ) -> PairNormalizer:
        """Prepare to normalize test tables together with this training table."""
        if pairing == "study":
            return StudyPairing(self.steps, train, seed, reference_batch)
        if pairing != "frozen":
            raise InputError(f"`pairing` must be 'frozen' or 'study', not {pairing!r}.")
        return FrozenPairing(*self.fit_transform(train, seed, reference_batch))

    def _require_batches(self, dataset: Dataset, batches: Batches) -> None:
        for method in self.methods:
            if method.needs_batch and dataset.batches is None:
                raise NotApplicable(f"{method.name} needs each sample's batch: pass `batch`.")
            compares = method.needs_batch and not getattr(method, "within_batch", False)
            if compares and len(batches.names) < 2:
                raise NotApplicable(
                    f"{method.name} needs at least two batches, and {batches.column!r} is "
                    f"{batches.names[0]!r} for every sample."
                )

    def _plan_steps(self) -> Iterator[Step]:
        scale: Scale = "counts"
        for index, method in enumerate(self.methods):
            if scale not in method.takes and not (
                scale == "proportions" and "scaled" in method.takes
            ):
                raise InputError(self._format_scale_mismatch(index, scale))
            if method.works_on != "input" and scale == "counts":
                scale = "proportions"
                yield Step(find_method("tss")(), scale, implied=True)
            if method.works_on == "log" and scale in ABUNDANCES:
                scale = "log"
                yield Step(find_method("log")(), scale, implied=True)
            scale = "scores" if (scale, method.gives) == ("scores", "log") else method.gives
            yield Step(method, scale)

    def _format_scale_mismatch(self, index: int, scale: Scale) -> str:
        method = self.methods[index]
        takes = [s for s in method.takes if s != "proportions" or "scaled" not in method.takes]
        source = f"{self.methods[index - 1].name} gives" if index else "a table holds"
        actual = _SCALE_NAMES["scaled" if scale == "proportions" else scale]
        expected = " or ".join(_SCALE_NAMES[option] for option in takes)
        return f"{self.label}: {method.name} takes {expected}, but {source} {actual}."
