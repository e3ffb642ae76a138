"""Losses, and training as pure functions."""

from hqnn_jax.training.core.fitting import Fit, fit
from hqnn_jax.training.core.forward import predict_logits
from hqnn_jax.training.core.losses import focal_loss, squared_error, weighted_cross_entropy
from hqnn_jax.training.core.monitor import best_threshold
from hqnn_jax.training.core.rows import Rows
from hqnn_jax.training.core.update import State, StepInfo, init, step
from hqnn_jax.training.natural_gradient import NaturalGradient
from hqnn_jax.training.recipe import Recipe
from hqnn_jax.training.spsa import SPSA
from hqnn_jax.training.train import train_model
from hqnn_jax.training.trained.model import History, TrainedModel
from hqnn_jax.training.trained.saving import load_model, save_model

__all__ = [
    "SPSA",
    "Fit",
    "History",
    "NaturalGradient",
    "Recipe",
    "Rows",
    "State",
    "StepInfo",
    "TrainedModel",
    "best_threshold",
    "fit",
    "focal_loss",
    "init",
    "load_model",
    "predict_logits",
    "save_model",
    "squared_error",
    "step",
    "train_model",
    "weighted_cross_entropy",
]
