import pytest

FLAGS = ["--scan-topic", "--odom-topic", "--odom-frame", "--base-frame", "--mount", "--min-range", "--max-range"]


@pytest.mark.parametrize("name", ["localize", "map", "tune", "plan", "survey"])
def test_every_command_that_reads_a_laser_log_takes_the_same_flags(command, name):
    shown = command(name, "--help").out
    assert [flag for flag in FLAGS if flag not in shown] == []
    assert "The LaserScan topic" in shown
    assert ("--gyro" in shown) == (name not in ("plan", "survey"))


def test_a_recording_that_describes_a_robot_is_read_by_them(command, data):
    neato = data / "neato"
    outcome = command("survey", neato / "ac109_1.yaml", "--like", neato / "neato.bag", "--scan-topic", "/absent")
    assert (outcome.code, "/absent" in outcome.err) == (2, True)
