"""The improvement to be expected of a candidate, in all and for each epoch spent on it."""

import numpy as np
from scipy.special import ndtr

from tuner.search.auto.gaussian_process import Prediction
from tuner.search.samplers.features import Array

# Pieces of a standard normal, from the top down, for the news that a stage brings.
_EDGES = np.linspace(3.5, -2.5, 13)
_OUTCOMES = (_EDGES[1:] + _EDGES[:-1]) / 2
_CHANCES = -np.diff(ndtr(_EDGES)) / (ndtr(_EDGES[0]) - ndtr(_EDGES[-1]))


def expected_improvement(lead: Array, std: Array) -> Array:
    """The expectation of max(0, lead + std x a standard normal)."""
    z = lead / std
    return np.maximum(lead * ndtr(z) + std * np.exp(-z * z / 2) / np.sqrt(2 * np.pi), 0)


def gittins_index(prediction: Prediction, target: float, costs: Array) -> Array:
    """Under the best plan of the form: train to some stage, then finish only if the news is good enough.

    `costs` has, for each candidate and stage, what it takes to get there; 0 for a stage that is behind it.
    Being able to give up is what makes an uncertain newcomer competitive with a known good trial.
    The index is improvement over cost (Dumitriu, Tetali and Winkler 2003).
    """
    lead, whole = prediction.mean - target, costs[:, -1]
    outright = expected_improvement(lead, prediction.std) / whole
    if costs.shape[1] == 1:
        return outright
    revealed, early = prediction.revealed[:, :-1, None], costs[:, :-1, None]
    remaining = np.sqrt(np.maximum(prediction.std[:, None, None] ** 2 - revealed**2, 1e-9))
    leads = lead[:, None, None] + revealed * _OUTCOMES
    gains = np.cumsum(_CHANCES * expected_improvement(leads, remaining), axis=2)
    prices = early + np.cumsum(_CHANCES) * (whole[:, None, None] - early)
    return np.maximum(outright, np.where(early > 0, gains / prices, 0).max(axis=(1, 2)))
