"""A simulated training, shared by the sample scripts, whose best learning rates are known.

Accuracy is highest at 0.03, the validation loss lowest at 0.01, and the training loss at the largest rate.
So reading one number for another names another winner.
"""

import math
import pickle
import random
import time


class Model:
    def __init__(self, lr, seed=0):
        self.lr, self.seed, self.steps = float(lr), seed, 0

    def step(self):
        """Train on one batch, and return its loss."""
        time.sleep(0.01)
        self.steps += 1
        return 2 / (1 + self.steps * self.lr) + self._noise()

    def epoch(self):
        return sum(self.step() for _ in range(10)) / 10

    def loss(self):
        return 0.3 + 0.2 * abs(math.log10(self.lr / 0.01)) + 20 / (10 + self.steps) + self._noise()

    def accuracy(self):
        return 0.95 - 0.1 * abs(math.log10(self.lr / 0.03)) - 4 / (10 + self.steps) + self._noise()

    def _noise(self):
        return random.Random(f"{self.seed} {self.steps}").gauss(0, 0.001)


def save(state, path):
    with open(path, "wb") as file:
        pickle.dump(state, file)


def load(path):
    with open(path, "rb") as file:
        return pickle.load(file)
