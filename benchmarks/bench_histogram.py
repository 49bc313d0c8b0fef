"""A histogram filter's step against scipy.ndimage with NumPy."""

import numpy as np
from harness import Row, best, command, show
from scipy import ndimage

from wayfix import HistogramFilter
from wayfix.models.colour_sensor import ColourSensor

CROSS = np.array([[0, 0.05, 0], [0.05, 0.8, 0.05], [0, 0.05, 0]])


def step(shape, kernel, what, goal=3):
    sensor = ColourSensor(np.random.default_rng(0).integers(4, size=shape), 0.8)
    likelihoods = [sensor.likelihood(step % 4) for step in range(max(8, 500_000 // np.prod(shape)))]
    shift = (0,) * (len(shape) - 1) + (1,)
    # The peer gets the shift inside its kernel, which spares it a pass.
    shifted = np.pad(kernel, [(2 * cells, 0) for cells in shift])

    def ours():
        robot = HistogramFilter(shape, wrap=True)
        for likelihood in likelihoods:
            robot.predict(shift, kernel)
            robot.update(likelihood)
        return robot.belief

    def peer():
        belief = np.full(shape, 1 / np.prod(shape))
        for likelihood in likelihoods:
            belief = ndimage.convolve(belief, shifted, mode="wrap")
            belief *= likelihood
            belief /= belief.sum()
        return belief

    assert np.allclose(ours(), peer(), 1e-9, 1e-100)
    size, count = " × ".join(map(str, shape)), len(likelihoods)
    return Row(
        f"predict and update, {what}", "step", size, best(ours, 9) / count, "scipy.ndimage", best(peer, 9) / count, goal
    )


def rows():
    for shape in [(50, 50), (1000, 1000)]:
        yield step(shape, CROSS, "5 outcomes")
        yield step(shape, np.outer([0.1, 0.8, 0.1], [0.1, 0.8, 0.1]), "9 outcomes")
    yield step((100, 100, 36), np.full((3, 3, 3), 1 / 27), "27 outcomes", goal=2)
    seconds, peak = command("demo", "feature-diversity")
    yield Row("demo feature-diversity", "command", "200 seeds", seconds, "budget", 5, 1, peak)


if __name__ == "__main__":
    show(rows())
