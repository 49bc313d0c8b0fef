"""The pose graph, against closed forms and GTSAM."""

import numpy as np
import pytest

from wayfix.geometry.se2 import between, wrap
from wayfix.mapping.graph import PoseGraph

STDS = np.array([0.05, 0.05, 0.01])
COVARIANCE, INFORMATION = (tuple(np.diag(STDS**power).ravel()) for power in (2, -2))


def two_laps(seed):
    """True poses twice round a circle, a graph of noisy steps and loops, and its edges."""
    rng, turn = np.random.default_rng(seed), np.arange(60) * 2 * np.pi / 30
    truth = np.column_stack([20 * np.sin(turn), 20 - 20 * np.cos(turn), wrap(turn)])
    pairs = [(node, node + 1) for node in range(59)] + [(node, node + 30) for node in range(0, 30, 2)]
    edges = [(a, b, tuple(between(truth[a], truth[b]) + rng.normal(0, STDS))) for a, b in pairs]
    graph = PoseGraph()
    for _ in truth:
        graph.add_node()
    for a, b, pose in edges:
        graph.add_edge(a, b, pose, COVARIANCE, INFORMATION if b > a + 1 else None)
    return truth, graph, edges


def test_the_solution_is_gtsams():
    gtsam = pytest.importorskip("gtsam")
    truth, graph, edges = two_laps(0)
    factors, guess = gtsam.NonlinearFactorGraph(), gtsam.Values()
    factors.add(gtsam.PriorFactorPose2(0, gtsam.Pose2(), gtsam.noiseModel.Isotropic.Sigma(3, 1e-6)))
    for a, b, pose in edges:
        factors.add(gtsam.BetweenFactorPose2(a, b, gtsam.Pose2(*pose), gtsam.noiseModel.Diagonal.Sigmas(STDS)))
    for node, pose in enumerate(truth):
        guess.insert(node, gtsam.Pose2(*pose))
    theirs = gtsam.utilities.extractPose2(gtsam.LevenbergMarquardtOptimizer(factors, guess).optimize())
    poses, borne_out = graph.solve(0)
    assert borne_out.all() and np.abs(between(theirs.T, poses.T)).max() < 5e-3


@pytest.mark.parametrize("seed", range(10))
def test_false_loops_are_dropped(seed):
    _, graph, edges = two_laps(seed)
    clean, _ = graph.solve(0)
    for first, second in (3, 34), (10, 45), (21, 50):  # look-alikes, one to five nodes off
        graph.add_edge(first, second, (0.0, 0.0, 0.0), COVARIANCE, INFORMATION)
    poses, borne_out = graph.solve(0)
    assert borne_out.tolist() == [True] * len(edges) + [False] * 3
    assert np.abs(between(clean.T, poses.T)).max() < 0.05


def test_uncertainty_grows_along_a_line_as_it_must_and_a_loop_cuts_it_short():
    graph = PoseGraph()
    for node in range(graph.add_node(), 10):
        graph.add_edge(node, graph.add_node(), (2.0, 0.0, 0.0), COVARIANCE)
    alone, seen = graph.add_node(), graph.project(10)
    across = 10 * 0.05**2 + 0.01**2 * np.sum((2.0 * np.arange(10)) ** 2)
    assert seen.poses[0] == pytest.approx((-20, 0, 0)) and not seen.joined[alone]
    assert seen.covariances[0, ::4] == pytest.approx((10 * 0.05**2, across, 10 * 0.01**2))
    graph.add_edge(0, 10, (20.0, 0.0, 0.0), COVARIANCE, INFORMATION)
    assert graph.project(10).covariances[0] == pytest.approx(COVARIANCE)
