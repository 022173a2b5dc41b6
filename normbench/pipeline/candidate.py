"""What an experiment compares: a normalization, with the model or test that follows it."""

from dataclasses import dataclass
from typing import Protocol

from normbench.pipeline.chain import MethodPipeline
from normbench.seeds import compute_digest

RAW_COUNTS = "raw counts"
"""The family of the candidates that are a test alone."""


class Estimator(Protocol):
    """A model or a test, as far as labels, checkpoints and the recommendation need it."""

    @property
    def name(self) -> str: ...
    @property
    def complexity(self) -> int: ...
    @property
    def revision(self) -> int | str: ...

    def compile_kernels(self) -> None: ...


@dataclass(frozen=True)
class Candidate:
    """`METHOD@ESTIMATOR`. Without an estimator, the task's settings choose one."""

    method: MethodPipeline
    estimator: Estimator | None = None

    @property
    def label(self) -> str:
        return self.method.label + (f"@{self.estimator.name}" if self.estimator else "")

    @property
    def complexity(self) -> int:
        return self.method.complexity + (self.estimator.complexity if self.estimator else 0)

    @property
    def fingerprint(self) -> str:
        """Changes whenever the results may change, so that old checkpoints are not reused."""
        if self.estimator is None:
            return self.method.fingerprint
        return compute_digest(self.method.fingerprint, self.estimator.revision)[:16]
