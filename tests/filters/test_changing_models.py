"""Models that change between steps or along a log, and looking ahead at a reading."""

import pickle

import numpy as np
import pytest
from filterpy.kalman import KalmanFilter as Peer
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import wayfix as wf

METHODS = ["ukf", "ekf", "information", "particle"]


def start(motion, method="ukf", belief=None):
    options = {"particles": 200_000, "bandwidth": 0} if method == "particle" else {}
    return wf.make_filter(motion, belief or wf.Gaussian(0, 1), method, **options)


def close(method, value):
    return pytest.approx(value, rel=0.03 if method == "particle" else 1e-7, abs=0.02 * (method == "particle"))


CHANGES = {
    "noise": lambda kf: (setattr(kf.motion, "noise", 100), kf.predict()),
    "per second": lambda kf: (setattr(kf.motion, "noise_per_second", 50), kf.predict(2.0)),
    "motion": lambda kf: (setattr(kf, "motion", wf.Motion(matrix=1, noise=100)), kf.predict()),
    "function": lambda kf: (
        setattr(kf, "motion", wf.Motion(lambda x, noise: x + noise, kf.space, noise=100)),
        kf.predict(),
    ),
    "argument": lambda kf: kf.predict(noise=100),
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("change", CHANGES)
def test_a_new_noise_counts_from_the_next_step(method, change):
    kf = start(wf.Motion(matrix=1, noise=1), method)
    kf.predict()
    CHANGES[change](kf)
    assert kf.covariance.item() == close(method, 102)


@pytest.mark.parametrize("method", METHODS)
def test_a_function_of_time_is_asked_at_each_step_and_an_argument_counts_once(method):
    now = {"noise": 1}
    kf = start(wf.Motion(matrix=1, noise=lambda dt: now["noise"]), method)
    kf.predict()
    now["noise"] = 100
    kf.predict()
    assert kf.covariance.item() == close(method, 102)
    kf = start(wf.Motion(matrix=1, noise=1), method)
    kf.predict(matrix=3, noise=2)
    kf.predict()
    assert kf.covariance.item() == close(method, 12)


@pytest.mark.parametrize("method", METHODS)
def test_a_sensors_noise_matrix_and_constants_can_change(method):
    kf, sensor = start(wf.Motion(matrix=1, noise=0), method), wf.Sensor(matrix=1, noise=1)
    kf.update(sensor, [0.0])
    sensor.noise, sensor.matrix = 2, 2
    kf.update(sensor, [0.0])
    kf.update(sensor, [0.0], noise=1, matrix=1)
    kf.update(sensor, [0.0])
    scaled = wf.Sensor(lambda state, constants: constants[0] * state, noise=1, constants=1)
    kf.update(scaled, [0.0])
    scaled.constants = 2
    kf.update(scaled, [0.0])
    assert 1 / kf.covariance.item() == close(method, 1 + 1 + 2 + 1 + 2 + 1 + 4)


def test_what_cannot_change_raises():
    motion, sensor = wf.Motion(matrix=np.eye(2), noise=1), wf.Sensor(matrix=[1, 0], noise=1)
    kf = wf.make_filter(motion, wf.Gaussian([0, 0], 1))
    for array in (motion.noise, motion.matrix, sensor.noise, pickle.loads(pickle.dumps(sensor)).matrix):
        with pytest.raises(ValueError, match="read-only"):
            array[:] = 100
    particles = wf.make_filter(motion, kf.belief, "particle")
    for owner, name in [(motion, "space"), (motion, "Q"), (sensor, "gate"), (kf, "Q"), (kf, "mean"), (particles, "x")]:
        with pytest.raises(AttributeError):
            setattr(owner, name, 1)
    for owner, name, value in [
        (motion, "noise", [1, -1]),
        (motion, "matrix", np.eye(3)),
        (kf, "motion", wf.Motion(matrix=1, noise=1)),
    ]:
        with pytest.raises(wf.InputError):
            setattr(owner, name, value)
    kf.predict()
    assert_allclose(kf.covariance, 2 * np.eye(2))


@pytest.mark.parametrize("method", METHODS[:3])
def test_a_matrix_and_noise_for_each_step_agree_with_filterpy(method):
    rng, count = np.random.default_rng(0), 30
    fs, hs = np.eye(3) + rng.normal(0, 0.2, (count, 3, 3)), rng.normal(size=(count, 2, 3))
    qs, rs = (root @ root.swapaxes(1, 2) for root in (rng.normal(size=(count, n, n)) for n in (3, 2)))
    zs, peer = rng.normal(size=(count, 2, 1)), Peer(3, 2)
    column, covariance = peer.x.copy(), peer.P.copy()
    means, covariances, _, _ = peer.batch_filter(zs, Fs=fs, Qs=qs, Hs=hs, Rs=rs)
    smoothed = peer.rts_smoother(means, covariances, Fs=fs, Qs=qs)[0]

    kf = wf.make_filter(wf.Motion(matrix=fs, noise=qs), wf.Gaussian(column, covariance), method)
    log = wf.Readings(wf.Sensor(matrix=hs, noise=rs), zs)
    run = kf.run(log, since=-1)
    assert_allclose(run.mean, means[..., 0], atol=1e-9)
    assert_allclose(run.covariance, covariances, atol=1e-9)
    assert_allclose(kf.run(log, since=-1, smooth=True).mean, smoothed[..., 0], atol=1e-8)
    # With no step before the first reading, there may be an entry for each row or for each step.
    fewer = wf.make_filter(wf.Motion(matrix=fs[1:], noise=qs[1:]), kf.belief, method)
    assert_allclose(fewer.run(log).mean, kf.run(log).mean, atol=1e-12)
    with pytest.raises(wf.InputError, match="29 values for a log of 30 rows"):
        fewer.run(log, since=-1)
    with pytest.raises(wf.InputError, match="use `run`"):
        kf.predict()


def test_particles_take_a_noise_for_each_step():
    run = start(wf.Motion(matrix=1, noise=[[[1]], [[100]]]), "particle").run(at=[1, 2], since=0)
    assert run.covariance.ravel() == close("particle", [2, 102])


@pytest.mark.parametrize("covariance", [1.0, [1, 1], np.eye(2)])
def test_the_mean_may_be_a_column(covariance):
    kf = wf.make_filter(wf.Motion(matrix=np.eye(2), noise=0), wf.Gaussian([[1], [2]], covariance))
    assert kf.mean.tolist() == [1, 2] and kf.covariance.tolist() == [[1, 0], [0, 1]]


def test_a_timeline_replays_with_the_models_as_they_were():
    motion, sensor = wf.Motion(matrix=1, noise_per_second=1), wf.Sensor(matrix=1, noise=1)
    live, direct = wf.Timeline(start(motion), since=0), start(wf.Motion(matrix=1, noise=1))
    live.add(2, sensor, [1.0])
    motion.noise_per_second, sensor.noise = 10, 5
    live.add(3, sensor, [2.0])
    live.add(1, sensor, [3.0])
    for q, r, z in [(10, 5, 3.0), (1, 1, 1.0), (10, 5, 2.0)]:
        direct.predict(noise=q)
        direct.update(sensor, z, noise=r)
    assert_allclose(live.filter.mean, direct.mean)
    assert live.filter.motion is motion


@pytest.mark.parametrize("method", METHODS)
def test_looking_ahead_matches_the_closed_form_and_changes_nothing(method):
    mean, covariance, h, r = np.array([1.0, 2.0]), np.array([[2, 0.5], [0.5, 1]]), np.array([[1, 0], [1, 1]]), np.eye(2)
    kf = start(wf.Motion(matrix=np.eye(2), noise=0), method, wf.Gaussian(mean, covariance))
    kf.update(wf.Sensor(matrix=[0, 0], noise=1), 0.5)
    before = kf.mean, kf.covariance, kf.nis, kf.log_likelihood, kf.innovation
    sensor, candidates = wf.Sensor(matrix=h, noise=r), np.array([[1, 3], [2, 1], [0, np.nan]])
    expected, truth = kf.predict_measurement(sensor), multivariate_normal(h @ mean, h @ covariance @ h.T + r)
    assert expected.mean == close(method, truth.mean) and expected.covariance == close(method, truth.cov)
    scores = kf.log_likelihood_of(sensor, candidates)
    assert scores == close(method, [*truth.logpdf(candidates[:2]), multivariate_normal(1, 3).logpdf(0)])
    for was, now in zip(before, (kf.mean, kf.covariance, kf.nis, kf.log_likelihood, kf.innovation), strict=True):
        assert np.array_equal(was, now)
    kf.update(sensor, candidates[1])
    assert kf.log_likelihood == pytest.approx(scores[1], rel=1e-12)


@pytest.mark.parametrize("name", ["systematic", "stratified", "residual", "multinomial"])
def test_resamplers_draw_each_particle_by_its_weight(name):
    resample, rng, weights = getattr(wf, f"{name}_resample"), np.random.default_rng(0), np.array([0, 1, 2.5, 0, 6.5, 0])
    counts = np.array([np.bincount(resample(weights, rng, 7), minlength=6) for _ in range(10_000)])
    assert (counts.sum(1) == 7).all() and not counts[:, weights == 0].any()
    assert counts.mean(0) == pytest.approx(0.7 * weights, abs=0.06)
    with pytest.raises(wf.InputError, match="weights"):
        resample([0, 0], rng)


@pytest.mark.parametrize("count", [49, 98, 1000])
def test_residual_resampling_keeps_each_of_equal_particles_once(count):
    for weights in np.ones(count), np.full(count, 0.1):
        assert wf.residual_resample(weights, np.random.default_rng(0)).tolist() == list(range(count))
