"""What training a candidate is worth: the improvement to be expected for each epoch spent on it."""

import numpy as np
from scipy.special import ndtr

from tuner.search.auto.posterior import Outlook
from tuner.search.features import Array

# Pieces of a standard normal, from the top down, for the news that a stage brings.
_EDGES = np.linspace(3.5, -2.5, 13)
_NEWS = (_EDGES[1:] + _EDGES[:-1]) / 2
_ODDS = -np.diff(ndtr(_EDGES)) / (ndtr(_EDGES[0]) - ndtr(_EDGES[-1]))


def improvement(lead: Array, doubt: Array) -> Array:
    """The expectation of max(0, lead + doubt x a standard normal)."""
    z = lead / doubt
    return np.maximum(lead * ndtr(z) + doubt * np.exp(-z * z / 2) / np.sqrt(2 * np.pi), 0)


def worth(outlook: Outlook, target: float, costs: Array) -> Array:
    """Under the best plan of the form: train to some stage, then finish only if the news is good enough.

    `costs` has, for each candidate and stage, what it takes to get there; 0 for a stage that is behind it.
    Being able to give up is what makes a doubtful newcomer competitive with a known good trial.
    This ratio is the Gittins index of such a plan (Dumitriu, Tetali and Winkler 2003).
    """
    lead, whole = outlook.mean - target, costs[:, -1]
    outright = improvement(lead, outlook.doubt) / whole
    if costs.shape[1] == 1:
        return outright
    revealed, early = outlook.revealed[:, :-1, None], costs[:, :-1, None]
    remaining = np.sqrt(np.maximum(outlook.doubt[:, None, None] ** 2 - revealed**2, 1e-9))
    gains = np.cumsum(_ODDS * improvement(lead[:, None, None] + revealed * _NEWS, remaining), axis=2)
    prices = early + np.cumsum(_ODDS) * (whole[:, None, None] - early)
    return np.maximum(outright, np.where(early > 0, gains / prices, 0).max(axis=(1, 2)))
