"""RockSample (Smith and Simmons, Heuristic Search Value Iteration for POMDPs, 2004)."""

import numpy as np
from scipy import sparse

from wayfix import POMDP

ROCKS_7_8 = [(2, 0), (0, 1), (3, 1), (6, 3), (2, 4), (3, 4), (5, 5), (1, 6)]


def rock_sample(side=7, rocks=ROCKS_7_8, start=(0, 3), half_distance=20.0):
    """A rover samples good rocks and leaves by the east. It can check a rock from afar, though less surely."""
    kinds = 2 ** len(rocks)
    end = side * side * kinds
    state = np.arange(end)
    x, y, good = state // kinds // side, state // kinds % side, state % kinds
    targets, rewards, says_good = [], [], []
    for right, up in [(0, 1), (1, 0), (0, -1), (-1, 0)]:
        inside = (x + right >= 0) & (x + right < side) & (y + up >= 0) & (y + up < side)
        targets.append(np.where(inside, state + (right * side + up) * kinds, end))
        rewards.append(np.where(inside, 0.0, 10.0 if right == 1 else -100.0))
        says_good.append(np.ones(end))
    here = np.zeros(end, int)
    for rock, (rock_x, rock_y) in enumerate(rocks):
        right = (1 + 2 ** (-np.hypot(x - rock_x, y - rock_y) / half_distance)) / 2
        targets.append(state)
        rewards.append(np.zeros(end))
        says_good.append(np.where(good >> rock & 1, right, 1 - right))
        here[(x == rock_x) & (y == rock_y)] = 1 << rock
    targets.append(np.where(here, state & ~here, end))
    rewards.append(np.where(here, np.where(good & here, 10.0, -10.0), -100.0))
    says_good.append(np.ones(end))
    shape = (end + 1, end + 1)
    moves = [sparse.csr_array((np.ones(end + 1), np.append(to, end), np.arange(end + 2)), shape) for to in targets]
    sensor = [np.vstack([np.column_stack([chance, 1 - chance]), [1, 0]]) for chance in says_good]
    belief = np.append((x == start[0]) & (y == start[1]), False) / kinds
    return POMDP(moves, sensor, np.vstack([np.transpose(rewards), np.zeros(len(rewards))]), 0.95, start=belief)
