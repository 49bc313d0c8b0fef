import copy

import numpy as np
import pytest
from filterpy import kalman as peer
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize

from wayfix import Controls, Gaussian, InputError, Motion, Readings, Sensor, Space, Timeline, learn, make_filter
from wayfix.evaluation.consistency import chi_square_bounds

METHODS = ["ukf", "ekf", "information"]
every_method = pytest.mark.parametrize("method", METHODS)
both_forms = pytest.mark.parametrize("form", ["matrix", "function"])


def linear(form, F, Q, H, R):
    F, H = np.array(F, float), np.array(H, float)
    if form == "matrix":
        return Motion(matrix=F, noise=Q), Sensor(matrix=H, noise=R)
    return Motion(lambda x: F @ x, Space(len(F)), noise=Q), Sensor(lambda x: H @ x, Space(len(H)), noise=R)


def covariance(random, n):
    root = random.normal(size=(n, n))
    return root @ root.T / n + 0.1 * np.eye(n)


def problem(seed, n, m, steps=30):
    random = np.random.default_rng(seed)
    F = 0.95 * np.linalg.qr(random.normal(size=(n, n)))[0]
    model = F, covariance(random, n), random.normal(size=(m, n)), covariance(random, m)
    return model, Gaussian(random.normal(size=n), covariance(random, n)), random.normal(size=(steps, m))


def assert_belief(belief, mean, spread, tolerance=1e-9):
    assert_allclose(belief.mean, mean, atol=tolerance, rtol=0)
    assert_allclose(belief.covariance, spread, atol=tolerance, rtol=0)


@every_method
@both_forms
@pytest.mark.parametrize(("n", "m"), [(1, 1), (4, 2), (3, 9), (8, 8), (13, 5), (50, 20)])
def test_linear_problems_agree_with_filterpy(method, form, n, m):
    model, start, readings = problem(n, n, m)
    other = peer.KalmanFilter(n, m)
    other.F, other.Q, other.H, other.R = model
    other.x, other.P = start.mean, start.covariance
    motion, sensor = linear(form, *model)
    ours = make_filter(motion, start, method)
    run, smoothed = (ours.run(Readings(sensor, readings), since=-1, smooth=smooth) for smooth in (False, True))
    for k, reading in enumerate(readings):
        other.predict()
        other.update(reading)
        ours.predict()
        ours.update(sensor, reading)
        assert_belief(ours, other.x, other.P)
        assert_array_equal(run.mean[k], ours.mean)
        assert_allclose([run.innovation[k], ours.innovation], [other.y] * 2, atol=1e-9)
        assert_allclose([run.nis[k], ours.nis], other.mahalanobis**2, rtol=1e-9)
        assert_allclose([run.log_likelihoods[k], ours.log_likelihood], other.log_likelihood, rtol=1e-9)
    assert_belief(smoothed, *other.rts_smoother(run.mean, run.covariance)[:2])


def test_the_ukf_is_the_textbooks():
    def move(x, dt):
        return np.array([x[0] + dt * np.sin(x[1]), 0.9 * x[1] + 0.1 * x[0] ** 2])

    def read(x):
        return np.array([np.hypot(x[0] - 3, x[1])])

    points = peer.MerweScaledSigmaPoints(2, alpha=0.7, beta=2, kappa=1)
    other = peer.UnscentedKalmanFilter(2, 1, 0.5, read, move, points)
    other.x, other.P, other.Q, other.R = np.array([0.3, 0.4]), np.array([[0.5, 0.1], [0.1, 0.3]]), np.eye(2) / 9, 0.2
    ours = make_filter(Motion(move, Space(2), noise=other.Q), Gaussian(other.x, other.P), alpha=0.7, kappa=1)
    for reading in [2.0, 2.5, 1.9]:
        other.predict()
        other.sigmas_f = points.sigma_points(other.x, other.P)  # table 3.4 draws them again, with Q; FilterPy does not
        other.update(np.array([reading]))
        ours.predict(0.5)
        ours.update(Sensor(read, noise=0.2), reading)
        assert_belief(ours, other.x, other.P, 1e-12)


@pytest.mark.parametrize("offset", [0, 5e6])
def test_the_ekf_finds_the_jacobian_even_far_from_the_origin(offset):
    start = Gaussian([offset + 3, offset + 4], [[0.04, 0.01], [0.01, 0.09]])
    ours = make_filter(Motion(matrix=np.eye(2), noise=0), start, "ekf")
    ours.update(Sensor(lambda x: np.hypot(*(x - offset)), noise=0.01), 5.2)
    H = np.array([0.6, 0.8])
    gain = start.covariance @ H / (H @ start.covariance @ H + 0.01)
    assert_belief(ours, start.mean + 0.2 * gain, start.covariance - np.outer(gain, H @ start.covariance), 2e-6)


@every_method
def test_noise_passed_to_the_function_equals_noise_added(method):
    (F, Q, H, R), start, readings = problem(1, 3, 2)
    G = np.array([[1.0, 0], [0.5, 1], [0, 2]])
    motion, sensor = linear("matrix", F, G @ Q[:2, :2] @ G.T, H, R)
    added = make_filter(motion, start).run(Readings(sensor, readings), smooth=True)
    motion = Motion(lambda x, noise: F @ x + G @ noise, Space(3), noise=Q[:2, :2])
    sensor = Sensor(lambda x, noise: H @ x + noise, noise=R)
    passed = make_filter(motion, start, method).run(Readings(sensor, readings), smooth=True)
    assert_belief(passed, added.mean, added.covariance)


@every_method
@both_forms
class TestFaultsOfOtherLibraries:
    def test_a_second_update_uses_fresh_sigma_points(self, method, form):
        motion, sensor = linear(form, [[1]], 0, [[1]], 1)
        ours = make_filter(motion, Gaussian(0, 1), method)
        ours.update(sensor, 1)
        assert_belief(ours, 0.5, 0.5)
        ours.update(sensor, 2)
        assert_belief(ours, 1, 1 / 3)

    def test_the_update_sees_the_process_noise(self, method, form):
        motion, sensor = linear(form, [[1, 1], [0, 1]], [[0.25, 0.5], [0.5, 1]], [[1, 0]], 1)
        ours = make_filter(motion, Gaussian([0, 1], 1), method)
        ours.predict()
        ours.update(sensor, [2])
        assert_belief(ours, np.array([22, 19]) / 13, np.array([[9, 6], [6, 17]]) / 13)

    def test_a_singular_covariance_is_fine(self, method, form):
        motion, sensor = linear(form, np.eye(2), 0, [[1, 0]], 1)
        ours = make_filter(motion, Gaussian([0, 0], np.ones((2, 2))), method)
        ours.update(sensor, 2)
        assert_belief(ours, 1, 0.5)
        ours.predict()
        assert_belief(ours, 1, 0.5)

    @pytest.mark.parametrize("reading", [[3, np.nan], [3, None]])
    def test_a_missing_component_leaves_the_others(self, method, form, reading):
        motion, sensor = linear(form, np.eye(2), 0, np.eye(2), 1)
        ours = make_filter(motion, Gaussian([0, 0], [[2, 1], [1, 2]]), method)
        masked = ours.run(Readings(sensor, np.ma.masked_equal([[3, -1]], -1)))
        ours.update(sensor, reading)
        ours.update(sensor, None)
        assert_belief(ours, [2, 1], np.array([[2, 1], [1, 5]]) / 3)
        assert_belief(masked, [ours.mean], [ours.covariance])

    def test_a_late_reading_counts_at_its_own_time(self, method, form):
        sensor = linear(form, [[1]], 0, [[1]], 1)[1]
        ours = make_filter(Motion(matrix=1, noise_per_second=1), Gaussian(0, 1), method)
        run = ours.run(Readings(sensor, [1, 3, 4], t=[1, 3, 2]), since=0)
        assert_allclose(run.mean[run.rows[0][1]], 61 / 21)
        timeline = Timeline(ours, since=0)
        for t, reading in [(1, 1), (3, 3), (2, 4)]:
            assert timeline.add(t, sensor, reading)
        assert_belief(ours, 61 / 21, 13 / 21)

    def test_exact_readings_and_a_vague_prior(self, method, form):
        motion, exact = linear(form, np.eye(2), 0, [[1, 0]], 0)
        ours = make_filter(motion, Gaussian([0, 0], [[2, 1], [1, 2]]), method)
        for _ in range(3):
            ours.update(exact, 3)
            assert_belief(ours, [3, 1.5], [[0, 0], [0, 1.5]])
        ours.belief = Gaussian([0, 0], [[2e12, 1e12], [1e12, 2e12]])
        ours.update(linear(form, np.eye(2), 0, np.eye(2), 1e-6)[1], [1, 2])
        assert_belief(ours, [1, 2], 1e-6 * np.eye(2), 1e-10)


@pytest.mark.parametrize("alpha", [0.001, 1])
@pytest.mark.parametrize(("mean", "variance"), [(0, 2.5), (3.1, 0.04), (-1, 30)])
def test_the_mean_of_angles_does_not_flip(alpha, mean, variance):
    motion = Motion(lambda x: np.arctan2(np.sin(x), np.cos(x)), Space("yaw", angles="yaw"), noise=0)
    ours = make_filter(motion, Gaussian(mean, variance), alpha=alpha)
    ours.predict()
    assert_belief(ours, mean, variance, 1e-8)


@pytest.mark.parametrize("method", [*METHODS, "particle"])
def test_an_angle_is_corrected_the_short_way_round(method):
    space = Space("yaw", angles="yaw")
    ours = make_filter(Motion(matrix=1, space=space, noise=0), Gaussian(3.1, 0.01), method)
    ours.update(Sensor(matrix=1, space=space, noise=0.01), -3.0)
    assert ours.mean[0] == pytest.approx(0.05 - np.pi, abs=0.01)


def velocity_model():
    return Motion(
        matrix=lambda dt: [[1, dt], [0, 1]],
        control_matrix=lambda dt: [dt * dt / 2, dt],
        noise=lambda dt: 0.3 * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]]),
    )


@given(st.integers(0, 10**6))
def test_a_timeline_in_any_order_equals_the_sorted_run(seed):
    random = np.random.default_rng(seed)
    sensors = Sensor(matrix=[1, 0], noise=0.5), Sensor(lambda x, gain: x * gain[0], noise=[1, 2])
    times, controls = random.integers(0, 8, (3, 5)) / 4, random.normal(size=5)
    times[2] = random.permutation(8)[:5] / 4 + 0.1
    positions, states, variances = random.normal(size=5), random.normal(size=(5, 2)), random.uniform(0.1, 2, 5)
    ours = make_filter(velocity_model(), Gaussian([0, 1], 1))
    first, second = (
        Readings(sensors[0], positions, times[0], noise=variances),
        Readings(sensors[1], states, times[1], given=variances),
    )
    run = ours.run(first, second, Controls(controls, times[2]), at=[0.6, 3.0], since=0)
    timeline = Timeline(ours, since=0)
    for kind, i in random.permutation([(kind, i) for kind in range(3) for i in range(5)]):
        if kind == 0:
            timeline.add(times[0, i], sensors[0], positions[i], noise=variances[i])
        elif kind == 1:
            timeline.add(times[1, i], sensors[1], states[i], given=variances[i])
        else:
            timeline.control(times[2, i], controls[i])
    for t, row in zip([0.6, 3.0], run.rows[3], strict=True):
        assert_belief(timeline.at(t), run.mean[row], run.covariance[row])


def test_a_timeline_drops_what_is_too_late_and_survives_a_bad_reading():
    sensor, ours = Sensor(matrix=1, noise=1), make_filter(Motion(matrix=1, noise_per_second=1), Gaussian(0, 1))
    timeline = Timeline(ours, history=2)
    assert all(timeline.add(t, sensor, t) for t in range(100))
    before = ours.belief
    assert not timeline.add(96, sensor, 0)
    with pytest.raises(InputError, match="has 1 components, not 2"):
        timeline.add(98.5, sensor, [1, 2])
    assert_belief(ours, before.mean, before.covariance, 0)
    assert timeline.dropped == 1
    assert len(timeline._moments) <= 4


def test_many_series_equal_each_alone_at_any_thread_count():
    model, start, _ = problem(2, 4, 2)
    motion, sensor = linear("matrix", *model)
    random = np.random.default_rng(0)
    readings, means = random.normal(size=(300, 150, 2)), random.normal(size=(300, 4))
    readings[random.random(readings.shape) < 0.2] = np.nan
    ours, starts = make_filter(motion, start), Gaussian(means, start.covariance)
    one, three = (ours.run(Readings(sensor, readings), start=starts, smooth=True, threads=count) for count in (1, 3))
    assert_belief(one, three.mean, three.covariance, 0)
    for series in (0, 33, 34, 299):
        alone = ours.run(
            Readings(sensor, readings[series]), start=Gaussian(means[series], start.covariance), smooth=True
        )
        assert_belief(alone, one.mean[series], one.covariance[series], 0)
        assert alone.log_likelihood == one.log_likelihood[series]


def simulate(random, F, Q, H, R, start, series, steps):
    states = [start.sample(series, random).T]
    for _ in range(steps - 1):
        states.append(states[-1] @ F.T + random.multivariate_normal(np.zeros(len(Q)), Q, series))
    states = np.stack(states, 1)
    return states, states @ H.T + random.multivariate_normal(np.zeros(len(R)), R, (series, steps))


@pytest.mark.parametrize("smooth", [False, True])
def test_nees_and_nis_keep_their_bounds(smooth):
    model, start, _ = problem(3, 4, 2)
    truth, readings = simulate(np.random.default_rng(0), *model, start, 500, 40)
    motion, sensor = linear("matrix", *model)
    run = make_filter(motion, start).run(Readings(sensor, readings), smooth=smooth)
    for scores, degrees in (run.nees(truth), 4), (run.nis, 2):
        low, high = chi_square_bounds(500 * degrees, 0.999)
        assert ((low < scores.sum(0)) & (scores.sum(0) < high)).all()


def test_noise_is_learned_from_a_log():
    F, H, start = np.array([[1, 0.1], [0, 1]]), np.array([[1.0, 0]]), Gaussian([0, 0], 1)
    readings = simulate(np.random.default_rng(0), F, np.diag([0, 0.04]), H, np.array([[2.0]]), start, 1, 5000)[1][0]

    def run(q, r):
        motion, sensor = linear("matrix", F, [0, q], H, r)
        return make_filter(motion, start).run(Readings(sensor, readings))

    learned = learn(run, {"q": 10, "r": 0.01})
    best = minimize(lambda logs: -run(*np.exp(logs)).log_likelihood, np.log([0.04, 2]), method="Nelder-Mead")
    assert list(learned.values()) == pytest.approx(np.exp(best.x), rel=0.02)
    assert learned == pytest.approx({"q": 0.04, "r": 2}, rel=0.35)


@pytest.mark.parametrize("method", ["ukf", "particle"])
@pytest.mark.parametrize(("outliers", "shift"), [("reject", 0), ("soften", 6.635 / 100)])
def test_an_outlier_is_dropped_or_weighed_down(method, outliers, shift):
    ours = make_filter(Motion(matrix=1, noise=0), Gaussian(0, 1), method)
    before = ours.mean[0]
    ours.update(Sensor(matrix=1, noise=1, gate=0.99, outliers=outliers), 100)
    assert ours.mean[0] - before == pytest.approx(shift, rel=0.1, abs=1e-12)
    assert ours.weight == pytest.approx(shift / 50, rel=0.1)


def test_the_particle_filter_approaches_the_kalman_filter():
    model, start, _ = problem(4, 3, 2)
    readings = simulate(np.random.default_rng(0), *model, start, 1, 15)[1][0]
    readings[3, 0] = np.nan
    motion, sensor = linear("matrix", *model)
    noisy = Sensor(lambda x, noise: model[2] @ x + noise, noise=model[3])
    for smooth, reader in (False, sensor), (True, noisy):
        exact = make_filter(motion, start).run(Readings(sensor, readings), smooth=smooth)
        cloud = make_filter(motion, start, "particle", particles=30_000).run(Readings(reader, readings), smooth=smooth)
        spread = np.sqrt(np.diagonal(exact.covariance, axis1=1, axis2=2))
        assert np.abs((cloud.mean - exact.mean) / spread).max() < 0.1
        assert np.abs((cloud.covariance - exact.covariance) / spread[:, None] / spread[:, :, None]).max() < 0.1
        assert cloud.log_likelihood == pytest.approx(exact.log_likelihood, abs=0.3)


def test_the_information_form_converts_both_ways():
    belief = Gaussian.from_information([2, 1], [[2, 0], [0, 4]])
    assert_belief(belief, [1, 0.25], np.diag([0.5, 0.25]))
    assert_allclose(belief.information()[0], [2, 1])


def test_a_copy_of_a_filter_goes_its_own_way():
    ours = make_filter(Motion(matrix=1, noise=1), Gaussian(0, 1))
    twin = copy.deepcopy(ours)
    twin.predict()
    ours.predict(0)
    assert (ours.covariance, twin.covariance) == (1, 2)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Gaussian([0, 0], [[1, 0.5], [0.2, 1]]), r"the covariance is not symmetric: \[0, 1\] is 0.5"),
        (lambda: Gaussian([0, 0], [[1, 2], [2, 1]]), "the covariance has a negative eigenvalue, -1"),
        (lambda: Gaussian([0, 0], [1e6, -1e-4]), "negative eigenvalue"),
        (lambda: Gaussian([0, np.nan], 1), "the mean holds nan"),
        (lambda: Motion(matrix=np.eye(2), noise=np.eye(3)), "the noise of the motion must be 2 × 2"),
        (lambda: Sensor(matrix=[1, 0], noise=-1), "the noise of the sensor has a negative eigenvalue"),
        (lambda: Space("x yaw", angles="yaww"), "did you mean yaw"),
        (lambda: walker().predict(-1), "dt must be zero or more"),
        (lambda: walker().predict(1, [2]), "takes no control"),
        (lambda: walker().update(Sensor(matrix=[1, 0], noise=1), 0), "2 columns, but the state has 1"),
        (lambda: walker().update(Sensor(matrix=[[1], [1]], noise=1), [1]), "has 2 components, not 1"),
        (lambda: walker().run(Readings(Sensor(matrix=1, noise=1), [1, 2], [0])), "a time for each of the 2 rows"),
        (lambda: walker().run(Readings(Sensor(matrix=1, noise=1), [1, 2], noise=[1])), "a row for each of the 2"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(InputError, match=message):
        build()


def walker():
    return make_filter(Motion(matrix=1, noise=1), Gaussian(0, 1))


@pytest.mark.parametrize("method", ["ukf", "particle"])
def test_each_series_has_its_own_given(method):
    ours = make_filter(Motion(matrix=1, noise=0), Gaussian(0, 1), method)
    sensor, offsets = Sensor(lambda x, offset: x + offset[0], noise=1), np.array([[[0.0]], [[2.0]]])
    run = ours.run(Readings(sensor, np.ones((2, 1, 1)), given=offsets))
    np.testing.assert_allclose(run.mean.ravel(), [0.5, -0.5], atol=0.15)
    with pytest.raises(InputError, match="for each of the 3 series"):
        ours.run(Readings(sensor, np.ones((3, 1, 1)), given=offsets))


def test_a_timeline_predicts_under_zeros_before_the_first_control():
    motion = Motion(matrix=1, control_matrix=1, noise_per_second=1)
    timeline = Timeline(make_filter(motion, Gaussian(0, 1)), since=0)
    assert_belief(timeline.at(2), 0, 3)
    timeline.add(3, Sensor(matrix=1, noise=4), 2.0)
    assert_belief(timeline.filter, 1, 2)


def test_a_timeline_keeps_its_past_until_it_knows_the_controls_size(caplog):
    motion = Motion(lambda x, dt, push: x + dt * push[0], Space(1), noise_per_second=1)
    timeline = Timeline(make_filter(motion, Gaussian(0, 1)), since=0, history=2)
    for t in range(10):
        timeline.add(t, Sensor(matrix=1, noise=1), None)
    assert caplog.text.count("first control") == 1
    timeline.control(10, [1.0])
    assert_belief(timeline.at(11), 1, 12)
