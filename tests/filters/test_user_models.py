import numpy as np
import pytest
from numpy.testing import assert_allclose

from wayfix import Controls, Gaussian, InputError, Motion, Readings, Sensor, Space, compiled, make_filter
from wayfix.evaluation.consistency import chi_square_bounds
from wayfix.geometry.space import POSE
from wayfix.models.arc import drive
from wayfix.models.landmark import velocity_motion
from wayfix.models.tracked import RADAR, TURNING, constant_turn, radar_of_turning

PENDULUM = Space("angle rate", angles="angle")
ALL = ["ukf", "ekf", "particle"]


def swing(state, dt, torque, constants):
    angle, rate = state
    return angle + rate * dt, rate + (torque[0] - constants[0] * np.sin(angle)) * dt


def bob(state):
    return np.where(state[0] > 9, 0.0, np.sin(state[0])), -np.cos(state[0]), 1


def copy_of(function):
    return type(function)(function.__code__, function.__globals__)


FAST_SWING, FAST_BOB = compiled(copy_of(swing)), compiled(copy_of(bob))


@pytest.mark.parametrize("method", ALL)
def test_one_model_runs_under_every_filter_plain_or_compiled(method):
    random, t = np.random.default_rng(0), np.arange(200) * 0.01
    torques, truth = np.sin(t), [(3.0, 2.0)]
    for torque in torques[:-1]:
        truth.append(swing(truth[-1], 0.01, [torque], [9.8]))
    readings = np.column_stack(np.broadcast_arrays(*bob(np.array(truth).T % (2 * np.pi)))) + random.normal(
        0, 0.05, (200, 3)
    )
    runs = []
    for move, read in (swing, bob), (FAST_SWING, FAST_BOB):
        motion = Motion(move, PENDULUM, noise_per_second=[1e-4, 1e-2], constants=[9.8])
        ours = make_filter(motion, Gaussian([2.9, 1.5], [0.04, 1]), method)
        runs.append(ours.run(Controls(torques, t), Readings(Sensor(read, noise=[0.05**2] * 3), readings, t)))
    assert_allclose(runs[0].mean, runs[1].mean, atol=1e-9)
    assert np.abs(PENDULUM.local(runs[0].mean[runs[0].rows[1]], truth)[50:, 0]).max() < 0.04


def too_short(state):
    return (state[0],)


def one_point_only(state):
    return np.array([state[0, 0], state[1, 0]])


def unpacks_three(state):
    x, y, _ = state
    return x, y


def goes_nan(state):
    return state[0] * np.nan, state[1]


def whole_norm(state):
    return np.linalg.norm(state), state[1]


def branches(state):
    return (state[0] if state[0] > 0 else 0.0), state[1]


def past_the_end(state):
    return state[0], state[2]


@pytest.mark.parametrize("method", ["ukf", "particle"])
@pytest.mark.parametrize(
    ("function", "message"),
    [
        (too_short, "returned 1 components, where 2 are needed"),
        (one_point_only, r"returned shape \(2,\), where \(2, \d+\) is needed"),
        (unpacks_three, "ValueError: not enough values"),
        (goes_nan, "returned NaN"),
        (whole_norm, "depends on the other points of the block; give axis=0"),
        (branches, "many points at once"),
        (compiled(copy_of(too_short)), "returned 1 components"),
        (compiled(copy_of(unpacks_three)), "ValueError: not enough values"),
        (compiled(past_the_end), "IndexError"),
    ],
)
def test_a_fault_in_a_model_points_at_it(method, function, message):
    ours = make_filter(Motion(function, Space(2), noise=1), Gaussian([1, 2], 1), method)
    before = ours.mean
    for call in ours.predict, lambda: ours.run(at=[0, 1]):
        with pytest.raises(InputError, match=rf"{function.__name__} \(.*test_user_models.py, line \d+\).*{message}"):
            call()
    assert (ours.mean == before).all()


def test_a_model_that_does_not_compile_is_named():
    def stacked(state):
        return np.stack([state[0], state[1]])

    with pytest.raises(InputError, match=r"stacked .* does not compile"):
        Motion(compiled(stacked), Space(2), noise=1)


def test_with_no_noise_the_ukf_is_dead_reckoning():
    random, pose = np.random.default_rng(0), (1.0, 2.0, 3.0)
    ours = make_filter(Motion(velocity_motion, POSE, noise=np.zeros(3), constants=[0, 0]), Gaussian(pose, 0))
    for speed, turn_rate, dt in random.uniform(0, 1, (200, 3)):
        pose = drive(*pose, speed * dt, turn_rate * dt)
        ours.predict(dt, [speed, turn_rate, 1, 1, 1])
    assert_allclose(POSE.local(ours.mean, pose), 0, atol=1e-12)
    assert not ours.covariance.any()


def test_ctrv_is_a_circle_and_smooth_through_zero_yaw_rate():
    assert_allclose(constant_turn([0, 0, 2, 0, 0.5], np.pi, [0, 0, 0]), [4, 4, 2, np.pi / 2, 0.5])
    rates = np.array([-1e-3, -1e-9, 0, 1e-9, 1e-3])
    assert_allclose(constant_turn([0, 0, 2, 0, rates], 1.0, [0, 0, 0])[1], rates, rtol=1e-6)


CTRV_NOISE, RADAR_NOISE = np.array([0.02, 0.002, 0.001]), np.array([0.09, 0.0009, 0.09])


@pytest.mark.parametrize("method", ["ukf", "ekf"])
def test_ctrv_keeps_nees_and_nis_in_their_bounds(method):
    random, series, t = np.random.default_rng(1), 300, np.arange(60) * 0.1
    start = Gaussian([-30, 5, 4, -2, 0.1], [0.1, 0.1, 0.1, 0.005, 0.002])  # it crosses the bearing of ±π
    truth = [start.sample(series, random)]
    for _ in t[1:]:
        truth.append(
            np.array(constant_turn(truth[-1], 0.1, Gaussian(np.zeros(3), 0.1 * CTRV_NOISE).sample(series, random)))
        )
    truth = np.transpose(truth, (2, 0, 1))
    readings = np.transpose(radar_of_turning(truth.T)) + random.normal(size=(series, 60, 3)) * RADAR_NOISE**0.5
    ours = make_filter(Motion(constant_turn, TURNING, noise_per_second=CTRV_NOISE), start, method)
    run = ours.run(Readings(Sensor(radar_of_turning, RADAR, noise=RADAR_NOISE), readings, t))
    for scores, degrees in (run.nees(truth), 5), (run.nis, 3):
        low, high = chi_square_bounds(series * degrees)
        assert np.mean((low < scores.sum(0)) & (scores.sum(0) < high)) >= 0.85


def test_the_covariance_is_sound_after_a_million_steps():
    t = np.arange(1_000_000) * 0.05
    circle = np.array([20 + 10 * np.cos(0.3 * t), 10 * np.sin(0.3 * t), t * 0 + 3, 0.3 * t + np.pi / 2, t * 0 + 0.3])
    readings = (
        np.transpose(radar_of_turning(circle)) + np.random.default_rng(0).normal(size=(len(t), 3)) * RADAR_NOISE**0.5
    )
    ours = make_filter(Motion(constant_turn, TURNING, noise_per_second=[1e-6, 1e-8, 0]), Gaussian(circle[:, 0], 0.01))
    radar = Sensor(radar_of_turning, RADAR, noise=RADAR_NOISE)
    for part in np.split(np.arange(len(t)), 10):
        run = ours.run(Readings(radar, readings[part], t[part]), since=t[max(part[0] - 1, 0)])
        assert (run.covariance == run.covariance.swapaxes(-1, -2)).all()
        assert np.linalg.eigvalsh(run.covariance[::100]).min() > 0
        ours.belief = Gaussian(run.mean[-1], run.covariance[-1])
    assert np.abs(ours.mean[:2] - circle[:2, -1]).max() < 0.3


def test_the_manual_on_models_runs(run_snippets):
    names = run_snippets("docs/models.md")
    assert names["learned"]["lidar_std"] == pytest.approx(0.15, rel=0.15)
