"""A POMDP's bounds before any search: those of its MDP from above, and of the blind policies from below."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from wayfix.pomdp.mdp import Bracket, Dynamics, value_iteration
from wayfix.typedefs import Array

BOUND_SWEEPS, BOUND_ENTRIES = 200, 200_000_000
"""Value iteration ends once it has swept this often and visited this many entries."""
CHAIN_STATES = 100_000
"""The blind policies of a model with fewer states are evaluated several at once."""


def rough_brackets(model: Dynamics, precision: float) -> Iterator[Bracket]:
    """Value iteration with bounded work. Each `q + gap` is no lower than its own backup, and so above the optimum."""
    left = max(BOUND_ENTRIES, BOUND_SWEEPS * model.transitions.nnz)
    for found in value_iteration(model, precision / 2):  # half for each of the two bounds
        yield found
        if (left := left - found.entries) < 0:
            return


def blind(model: Dynamics, precision: float) -> Iterator[tuple[int, Array, int]]:
    """Ever better values (count, states) that repeating an action for ever is sure to earn, a few actions at a time.

    Each comes with the first of those actions, and the work that it took.
    """
    actions, states = model.rewards.shape
    together = max(CHAIN_STATES // states, 1)
    for first in range(0, actions, together):  # as one chain, of copies side by side
        rows = model.transitions[first * states : (first + together) * states]
        count = rows.shape[0]
        offsets = np.repeat(np.arange(count, dtype=np.int32) // states * states, np.diff(rows.indptr))
        chain = sparse.csr_array((rows.data, rows.indices + offsets, rows.indptr), (count, count))
        rewards = model.rewards[first : first + together].reshape(1, count)
        for q, _, entries in rough_brackets(Dynamics(chain, rewards, model.discount), precision):
            yield first, q.reshape(-1, states), 4 * entries
