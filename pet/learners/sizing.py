"""What a tree is worth: the loss that it saves the whole model, against the time to score it."""

from typing import NamedTuple

import numpy as np

from pet.trees.forest import Forest

PRICE = 0.003  # the share of the loss that a microsecond a row must save


def microseconds(forest: Forest, n_lanes: int) -> float:
    """About how long a row of a batch takes. It is reckoned, since a clock would make the model
    depend on the machine."""
    return (forest.n_trees * (1 + n_lanes / 4) + forest.n_nodes / 150) / 1000


def loss_from_noise(noise: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """What noise in each row's log-odds (rows, classes) adds to its expected log-loss. This needs
    no labels, so even a few rows tell it well."""
    centred = noise - np.einsum("rc,rc->r", noise, probabilities)[:, None]
    return np.einsum("rc,rc,rc->r", centred, centred, probabilities) / 2


class Stake(NamedTuple):
    """The bag's place in the whole model, as the held-out rows showed it."""

    weight: float  # of its log-odds
    whole_loss: float  # the whole model's, for a row

    def worth(self, loss: float) -> float:
        """The microseconds that it is worth to spare the bag so much of its own loss. Its errors
        are scaled by its weight, and a small error costs its square."""
        return self.weight**2 * loss / (PRICE * self.whole_loss)
