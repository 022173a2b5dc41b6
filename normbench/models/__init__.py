"""Classifiers that follow a normalization. Importing this loads neither numba nor scikit-learn."""

from normbench.models.base import FittedModel, Model, TrainingContext
from normbench.models.classifiers import MODELS, Classifier, find_model, restore_model
from normbench.models.importance import compute_importances

__all__ = [
    "MODELS",
    "Classifier",
    "FittedModel",
    "Model",
    "TrainingContext",
    "compute_importances",
    "find_model",
    "restore_model",
]
