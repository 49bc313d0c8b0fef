"""Random models, and dense oracles that share no code with the solvers."""

import numpy as np
import pytest

from wayfix import POMDP


class Oracle:
    @staticmethod
    def random_model(seed, discount=0.9, **options):
        random = np.random.default_rng(seed)
        states, actions, observations = random.integers(2, 5), random.integers(2, 4), random.integers(2, 4)

        def rows(width):
            weights = random.random((actions, states, width)) ** 3 * (random.random((actions, states, width)) < 0.7)
            weights[..., 0] += weights.sum(-1) == 0
            return weights / weights.sum(-1, keepdims=True)

        rewards, start = random.normal(0, 5, (states, actions)), random.dirichlet(np.ones(states))
        return POMDP(rows(states), rows(observations), rewards, discount, start=start, **options)

    @staticmethod
    def dense(model):
        return [table.toarray().reshape(model.actions, model.states, -1) for table in (model.transitions, model.sensor)]

    def search(self, model, belief, horizon, policy=None):
        """The value of a belief over the whole tree of outcomes: the best, or that of a finite-horizon policy."""
        moves, sensor = self.dense(model)

        def value(belief, step):
            if step == horizon or not belief.any():
                return 0.0
            actions = range(model.actions)
            if policy:
                vectors, choices = policy.stages[step]
                actions = [choices[(vectors @ belief).argmax()]]
            return max(
                belief @ model.rewards[:, a]
                + model.discount * sum(value(belief @ moves[a] * seen, step + 1) for seen in sensor[a].T)
                for a in actions
            )

        return value(np.asarray(belief), 0)

    def simulate(self, model, vectors, actions, runs, steps):
        """The mean return of acting by the best vector, its standard error, and the worst break of V ≤ r + γ E[V'].

        A run that is cut short is credited with the vectors' value. That is sound only if the break is zero.
        """
        moves, sensor = self.dense(model)
        random, beliefs = np.random.default_rng(0), np.tile(model.start, (runs, 1))
        returns, worst = np.zeros(runs), 0.0
        for step in range(steps):
            scores = beliefs @ vectors.T
            taken = actions[scores.argmax(1)]
            for a in np.unique(taken):
                own = np.flatnonzero(taken == a)
                reward, predicted = beliefs[own] @ model.rewards[:, a], beliefs[own] @ moves[a]
                ahead = ((predicted[0] * sensor[a].T) @ vectors.T).max(1).sum()
                worst = max(worst, scores[own[0]].max() - reward[0] - model.discount * ahead)
                chances = (predicted @ sensor[a]).cumsum(1)
                seen = (chances < random.random((len(own), 1)) * chances[:, -1:]).sum(1)
                joint = predicted * sensor[a].T[seen]
                beliefs[own] = joint / joint.sum(1, keepdims=True)
                returns[own] += model.discount**step * reward
        returns += model.discount**steps * (beliefs @ vectors.T).max(1)
        return returns.mean(), returns.std() / runs**0.5, worst


@pytest.fixture(scope="session")
def oracle():
    return Oracle()


@pytest.fixture(scope="session")
def models(data):
    return data / "pomdp"
