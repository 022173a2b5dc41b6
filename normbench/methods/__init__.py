"""The normalization algorithms, and the base class that batch-correcting plugins extend."""

from normbench.pipeline.base import BatchMethod

__all__ = ["BatchMethod"]
