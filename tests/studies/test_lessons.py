"""Each study shows what its page says that it does."""

import numpy as np
import pytest
from scipy import stats

import wayfix


@pytest.mark.parametrize("seed", range(4))
def test_boxes_spread_with_sensors_off_and_hold_the_truth_with_them_on(seed):
    summary = wayfix.demo("boxes", seed=seed).summary
    for scene, factor in ("one_box", 2.5), ("several_boxes", 6):
        off, on = summary[scene]["off"], summary[scene]["on"]
        assert (np.diff(off["spread"]) > 0).all()
        assert on["spread"][-1] < off["spread"][-1] / factor
        assert on["holds_truth"].mean() > 0.8
        assert on["holds_truth"][-1]
    uniform = summary["several_boxes"]["uniform"]
    assert uniform["spread"][0] > 5
    assert max(uniform["spread"][-1], uniform["error"][-1]) < 0.6


def test_the_beam_models_curve_fits_its_histogram_at_every_distance():
    summary = wayfix.demo("beam-model", {"short_weight": 0.4, "range_max": 6, "range_std": 0.1}).summary
    assert summary["mass"] == pytest.approx(np.ones(11), abs=1e-3)
    assert max(summary["total_variation"]) < 0.02


def test_the_thermometer_is_a_weighted_mean_without_drift_and_settles_to_the_riccati_gain_with_it():
    steady = wayfix.demo("thermometer", {"drift_std": 0}).summary
    assert steady["estimate"] == pytest.approx((17 / 9 + 100 * steady["mean"]) / (1 / 9 + 100))
    assert steady["std"] == pytest.approx((1 / 9 + 100) ** -0.5)
    q = 0.3**2
    assert wayfix.demo("thermometer", {"drift_std": 0.3}).summary["gain"] == pytest.approx(
        (np.sqrt(q * q + 4 * q) - q) / 2
    )


def test_the_engine_filter_beats_its_parts_and_is_best_with_the_true_noise():
    summary = wayfix.demo("engine-temperature", {"seconds": 5000}).summary
    rmse, by_noise = summary["rmse"], summary["rmse_by_noise_factor"]
    assert (
        rmse["the smoother"] < rmse["the filter"] < 0.7 * min(rmse["the model alone"], rmse["the reading, scaled up"])
    )
    assert min(by_noise, key=by_noise.get) == "1.0"
    assert summary["inside_95"] == pytest.approx(0.95, abs=0.02)


def test_the_ekf_follows_the_tangent_and_the_ukf_the_samples():
    summary = wayfix.demo("linearization").summary
    landmark, corner = summary["landmark"], summary["corner"]
    assert landmark["ekf"] == pytest.approx({"mean": 2, "std": 0.15}, rel=1e-4)
    assert corner["ekf"] == pytest.approx({"mean": 6.4, "std": 0.15}, rel=0.03)
    for case in landmark, corner:
        miss = {way: abs(case[way]["mean"] - case["samples"]["mean"]) for way in ("ekf", "ukf")}
        assert miss["ukf"] < miss["ekf"] / 5
    round_belief = wayfix.demo("linearization", {"along_std": 0.8}).summary["landmark"]["samples"]
    exact = stats.rice(2 / 0.8, scale=0.8)
    assert round_belief == pytest.approx({"mean": exact.mean(), "std": exact.std()}, rel=0.01)


@pytest.mark.parametrize("real", [False, True])
def test_two_sensors_track_better_than_either(real, request):
    log = str(min((request.getfixturevalue("data") / "udacity").glob("*.txt"))) if real else None
    summary = wayfix.demo("tracking", {"log": log}).summary
    for part in "position", "velocity":
        assert summary["both"][part] < min(summary["lidar"][part], summary["radar"][part])


@pytest.mark.parametrize("real", [False, True])
def test_landmarks_from_dead_reckoning_to_the_defaults(real, request):
    options = {"folder": str(request.getfixturevalue("data") / "mrclam6"), "robot": 4} if real else {}
    rmse = wayfix.demo("landmarks", options).summary["rmse"]
    assert list(rmse["defaults"]) == ["0", "300", "20000", "60000"]
    assert rmse["no_noise"] == pytest.approx(rmse["dead_reckoning"], abs=1e-6)
    for row in "0", "300", "20000":
        assert rmse["sightings"][row] < rmse["prediction"][row]
        assert rmse["screened"][row] != rmse["sightings"][row]
        assert rmse["defaults"][row] < min(rmse[name][row] for name in ("dead_reckoning", "sightings", "screened")) / 4


def test_landmarks_leaves_out_a_start_past_the_truth_and_says_so(command, data):
    outcome = command("demo", "landmarks", "--set", f"folder={data / 'mrclam6'}", "--set", "start_rows=[45000, 60000]")
    assert outcome.code == 0
    assert "left out the start at 60000" in outcome.err
    assert "from truth rows 45000:" in outcome.out


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("beam-model", "short_weight=-1", "study beam-model: short_weight: input should be greater than or equal to 0"),
        ("beam-model", "range_std=0.001", "range_std under 0.005 is too narrow to draw"),
        ("boxes", "partcles=10", "unknown setting partcles; did you mean particles?"),
        ("landmarks", "start_rows=[99999]", "start_rows: the run has only"),
    ],
)
def test_a_bad_option_is_named(command, name, change, message):
    outcome = command("demo", name, "--set", change)
    assert outcome.code == 2
    assert message in outcome.err


def test_a_study_is_trusted_only_if_the_runs_that_it_shows_are():
    hopeless = wayfix.demo("junction", {"clutter": 60, "contrast": 0, "chance": 0.1, "seconds": 5})
    assert not hopeless.summary["trusted"] and "No object was confirmed" in hopeless.summary["verdict"]
    assert wayfix.demo("junction", {"seconds": 10}).summary["trusted"]


@pytest.mark.parametrize("options", [{}, {"tunnel_start": 10, "tunnel_seconds": 0}])
def test_a_drive_that_meets_no_tunnel_has_no_error_in_one(options):
    study = wayfix.demo("gps", {"duration": 30} | options)
    assert [score["worst_in_the_tunnel"] for score in study.summary["errors"].values()] == [None] * 3
    assert "in the tunnel" not in "".join(study.lines())
