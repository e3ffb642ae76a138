"""Losses, and training as pure functions."""

from hqnn_jax.training.fitting import Fit, fit
from hqnn_jax.training.forward import predict_logits
from hqnn_jax.training.losses import focal_loss, squared_error, weighted_cross_entropy
from hqnn_jax.training.model import History, TrainedModel
from hqnn_jax.training.monitor import best_threshold
from hqnn_jax.training.optimizers import SPSA, NaturalGradient
from hqnn_jax.training.recipe import Recipe
from hqnn_jax.training.rows import Rows
from hqnn_jax.training.saving import load_model, save_model
from hqnn_jax.training.train import train_model
from hqnn_jax.training.update import State, StepInfo, init, step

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
