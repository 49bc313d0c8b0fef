"""Interacting multiple models and probabilistic data association, against FilterPy and Stone Soup."""

import pickle
from datetime import datetime, timedelta

import numpy as np
import pytest
from filterpy import kalman as filterpy
from numpy.testing import assert_allclose

import wayfix as wf
from wayfix import Gaussian, IMMFilter, InputError, Motion, Readings, Sensor, Space, make_filter

F, H, R = np.eye(4) + 0.5 * np.eye(4, k=2), np.eye(2, 4), np.array([[0.5, 0.1], [0.1, 0.3]])
MODELS = [(F, 0.001 * np.eye(4)), (F, np.diag([0.1, 0.1, 2, 2])), (np.diag([1.0, 1, 0, 0]), 0.01 * np.eye(4))]
TRANSITIONS, FIRST = np.array([[0.95, 0.04, 0.01], [0.2, 0.7, 0.1], [0.0, 0.1, 0.9]]), [0.5, 0.3, 0.2]
SENSOR = Sensor(matrix=H, noise=R)


def imm(method="ukf", **options):
    filters = [make_filter(Motion(matrix=f, noise=q), Gaussian(np.zeros(4), 4), method) for f, q in MODELS]
    return IMMFilter(filters, TRANSITIONS, FIRST, **options)


def switching(count, seed=0):
    """True modes, true states and readings of the model itself."""
    random, mode, state, rows = np.random.default_rng(seed), 0, np.zeros(4), []
    for _ in range(count):
        mode = random.choice(3, p=TRANSITIONS[mode])
        state = random.multivariate_normal(MODELS[mode][0] @ state, MODELS[mode][1])
        rows.append((mode, state, random.multivariate_normal(H @ state, R)))
    return map(np.array, zip(*rows, strict=True))


@pytest.mark.parametrize("method", ["ukf", "ekf", "information"])
def test_imm_agrees_with_filterpy_by_steps_and_over_a_log(method):
    peers = [filterpy.KalmanFilter(4, 2) for _ in MODELS]
    for peer, (f, q) in zip(peers, MODELS, strict=True):
        peer.x, peer.P, peer.F, peer.Q, peer.H, peer.R = np.zeros(4), 4 * np.eye(4), f, q, H, R
    theirs, ours, (*_, readings) = filterpy.IMMEstimator(peers, FIRST, TRANSITIONS), imm(method), switching(200)
    run = ours.run(Readings(SENSOR, readings), since=-1)
    for k, reading in enumerate(readings):
        theirs.predict()
        theirs.update(reading)
        ours.predict()
        expected = ours.log_likelihood_of(SENSOR, reading)
        ours.update(SENSOR, reading)
        for found in (
            (ours.mean, ours.covariance, ours.probabilities),
            (run.mean[k], run.covariance[k], run.probabilities[k]),
        ):
            for one, other in zip(found, (theirs.x, theirs.P, theirs.mu), strict=True):
                assert_allclose(one, other, rtol=0, atol=1e-9)
        assert_allclose([ours.log_likelihood, run.log_likelihoods[k]], expected[0], atol=1e-9)


def test_like_modes_are_the_kalman_filter_and_smoother():
    motion, (*_, readings) = wf.motions.constant_velocity(0.5), switching(100)
    t = np.cumsum(np.random.default_rng(0).choice([0, 0.1, 0.7], 100))
    filters = [make_filter(motion, Gaussian(np.zeros(4), 4)) for _ in range(3)]
    for smooth in False, True:
        one, many = (
            f.run(Readings(SENSOR, readings, t), at=[3.33], smooth=smooth)
            for f in (filters[0], IMMFilter(filters, TRANSITIONS, memory=2))
        )
        for name in "mean", "covariance", "nis", "innovation", "log_likelihoods":
            assert_allclose(getattr(many, name), getattr(one, name), atol=1e-9)


def test_smoothing_is_closer_and_honest_and_finds_the_modes():
    modes, states, readings = switching(3000)
    live, smoothed = (imm().run(Readings(SENSOR, readings), since=-1, smooth=smooth) for smooth in (False, True))
    errors = [np.sqrt(np.mean((run.mean - states) ** 2)) for run in (live, smoothed)]
    assert errors[1] < 0.7 * errors[0]
    assert 3 < live.nees(states).mean() < 5
    assert 2.5 < smoothed.nees(states).mean() < 5
    assert np.mean(smoothed.probabilities.argmax(1) == modes) > np.mean(live.probabilities.argmax(1) == modes) > 0.7


def test_clutter_and_repeats_say_less_of_the_modes():
    def pair(**options):
        filters = [make_filter(Motion(matrix=1, noise=noise), Gaussian(0, 1)) for noise in (0, 99)]
        return IMMFilter.alternating(filters, (30, 10), **options)

    sensor, prior = Sensor(matrix=1, noise=1), np.array([0.75, 0.25])
    densities = np.exp(-0.5 * 36 / np.array([2, 101])) / np.sqrt(2 * np.pi * np.array([2, 101]))
    for clutter, news in (0.0, 1.0), (0.1, 1.0), (0.1, 0.3), (0.0, 0.0):
        run = pair(clutter=clutter).run(Readings(sensor, [6.0]), since=-1, news=[news])
        expected = prior * (densities + clutter) ** news
        assert_allclose(run.probabilities[0], expected / expected.sum())
        assert_allclose(run.log_likelihood, np.log(prior @ densities))
    stepped = pair(clutter=0.1)
    stepped.predict()
    stepped.update(sensor, 6.0)
    assert_allclose(stepped.probabilities, prior * (densities + 0.1) / (prior @ (densities + 0.1)))


def test_memory_makes_the_switching_independent_of_the_steps():
    shares = [[0.2, 0.8], [0.2, 0.8]]
    for steps in 1, 7:
        bank = IMMFilter(
            [make_filter(Motion(matrix=1, noise=0), Gaussian(0, 1)) for _ in "ab"], shares, [1, 0], memory=2
        )
        for _ in range(steps):
            bank.predict(3 / steps)
        assert bank.probabilities[0] == pytest.approx(0.2 + 0.8 * np.exp(-1.5))


def test_a_log_in_pieces_and_a_pickled_filter_carry_on():
    (*_, readings), bank = switching(60), imm()
    whole = bank.run(Readings(SENSOR, readings), since=-1)
    bank.run(Readings(SENSOR, readings[:25]), since=-1, advance=True)
    assert_allclose(
        pickle.loads(pickle.dumps(bank)).run(Readings(SENSOR, readings[25:]), since=-1).mean, whole.mean[25:]
    )


def test_angles_and_rotations_are_mixed_on_their_own_space():
    space = Space("yaw attitude", angles="yaw", rotations="attitude")
    starts = [[3.0, 0, 0, np.sin(0.1), np.cos(0.1)], [-3.1, 0, 0, np.sin(0.1), -np.cos(0.1)]]
    still = Motion(lambda state: tuple(state), space, noise=0)
    bank = IMMFilter([make_filter(still, Gaussian(start, 1e-6, space)) for start in starts], np.eye(2))
    for mean, covariance in (
        (bank.mean, bank.covariance),
        (bank.run(at=[0, 1]).mean[1], bank.run(at=[0, 1]).covariance[1]),
    ):
        assert_allclose(space.local([np.pi - 0.05, 0, 0, 0, 1], mean), 0, atol=1e-9)
        assert_allclose(np.diag(covariance)[[0, 3]], [(np.pi - 3.05) ** 2 + 1e-6, 0.2**2 + 1e-6], rtol=1e-6)


def test_faults_are_named():
    filters, odd = imm().filters, make_filter(Motion(matrix=1, noise=1), Gaussian(0, 1))
    for arguments, message in [
        ((filters, TRANSITIONS.T), "sum to 1"),
        ((filters, TRANSITIONS, [1, 0]), "each of the 3 modes"),
        (([odd, odd], np.eye(2)), "of its own"),
        (([odd, filters[0]], np.eye(2)), "share one space"),
    ]:
        with pytest.raises(InputError, match=message):
            IMMFilter(*arguments)
    broken = make_filter(Motion(lambda state: state * np.nan, Space(1), noise=1), Gaussian(5, 1))
    bank = IMMFilter([odd, broken], np.full((2, 2), 0.5))
    for call in bank.predict, lambda: bank.run(at=[0, 1]):
        with pytest.raises(InputError, match="NaN"):
            call()
    assert (odd.mean, broken.mean) == (0, 5)


def test_pda_agrees_with_stone_soup():
    from stonesoup.hypothesiser.probability import PDAHypothesiser
    from stonesoup.models.measurement.linear import LinearGaussian
    from stonesoup.models.transition.linear import LinearGaussianTimeInvariantTransitionModel
    from stonesoup.predictor.kalman import KalmanPredictor
    from stonesoup.types.detection import Detection
    from stonesoup.types.state import GaussianState
    from stonesoup.types.track import Track
    from stonesoup.updater.probability import PDAUpdater

    random, (_, states, readings), when = np.random.default_rng(1), switching(60), datetime(2020, 1, 1)
    model, noise = LinearGaussian(4, (0, 1), R), MODELS[1][1]
    predictor = KalmanPredictor(
        LinearGaussianTimeInvariantTransitionModel(transition_matrix=F, covariance_matrix=noise)
    )
    updater = PDAUpdater(model)
    hypothesiser = PDAHypothesiser(predictor, updater, clutter_spatial_density=0.02, prob_detect=0.85, prob_gate=0.99)
    theirs, ours = (
        Track([GaussianState(np.zeros(4), 4 * np.eye(4), when)]),
        make_filter(Motion(matrix=F, noise=noise), Gaussian(np.zeros(4), 4)),
    )
    for state, reading in zip(states, readings, strict=True):
        frame = np.vstack([reading, state[:2] + random.uniform(-7, 7, (4, 2))])[
            random.integers(2) : random.integers(1, 6)
        ]
        when += timedelta(seconds=1)
        detections = [Detection(one, timestamp=when, measurement_model=model) for one in frame]
        hypotheses = hypothesiser.hypothesise(theirs, set(detections), when)
        theirs.append(updater.update(hypotheses, gm_method=True))
        ours.predict()
        chances = wf.pda_update(ours, SENSOR, frame, clutter=0.02, detection=0.85, gate=0.99)
        expected = {id(one.measurement): float(one.probability) for one in hypotheses}
        assert_allclose(chances, [expected.get(id(one), 0) for one in detections], rtol=0, atol=1e-9)
        assert_allclose(ours.mean, np.ravel(theirs.state_vector), rtol=0, atol=1e-9)
        assert_allclose(ours.covariance, theirs.covar, rtol=0, atol=1e-9)


def test_pda_with_no_clutter_is_the_plain_update_also_of_an_imm():
    plain, associated, (*_, readings) = imm(), imm(), switching(30)
    for reading in readings:
        plain.predict()
        plain.update(SENSOR, reading)
        associated.predict()
        assert wf.pda_update(associated, SENSOR, [reading], clutter=1e-3, detection=1, gate=1) == pytest.approx(1)
    assert_allclose(associated.mean, plain.mean, atol=1e-9)
    assert_allclose(associated.probabilities, plain.probabilities, atol=1e-9)
    assert wf.pda_update(associated, SENSOR, [], clutter=1).shape == (0,)
    assert_allclose(associated.covariance, plain.covariance, atol=1e-9)


@pytest.mark.parametrize("outliers", ["soften", "reject"])
@pytest.mark.parametrize("gate", [0.999, 1])
def test_a_sensors_own_gate_gives_far_clutter_no_weight(outliers, gate):
    kf = make_filter(Motion(matrix=1, noise=0), Gaussian(0, 1))
    sensor = Sensor(matrix=1, noise=1, gate=0.95, outliers=outliers)
    assert wf.pda_update(kf, sensor, [30.0], clutter=0.01, gate=gate) == pytest.approx(0, abs=1e-12)
    assert (kf.mean.item(), kf.covariance.item()) == pytest.approx((0, 1), abs=1e-12)


@pytest.mark.parametrize("transitions", [np.eye(2), [[0, 1], [0, 1]]])
def test_the_smoother_hands_over_only_where_the_mode_changes(transitions):
    """The modes are certain, so it is a Kalman smoother whose first step has more noise if the mode changes there."""
    (f, q), (*_, readings), handover = MODELS[0], switching(20), np.array([[1.0, 2, 3, 4], [5, 6, 7, 8]])
    noises, start = np.tile(q, (19, 1, 1)), Gaussian(np.zeros(4), 4)
    noises[0] += transitions[0][1] * f @ np.diag(handover[0]) @ f.T
    modes = [make_filter(Motion(matrix=f, noise=q), start) for _ in range(2)]
    one, many = (
        filter.run(Readings(SENSOR, readings), smooth=True)
        for filter in (
            make_filter(Motion(matrix=f, noise=noises), start),
            IMMFilter(modes, transitions, [1, 0], handover=handover),
        )
    )
    assert_allclose(many.mean, one.mean, atol=1e-9)
    assert_allclose(many.covariance, one.covariance, atol=1e-9)
