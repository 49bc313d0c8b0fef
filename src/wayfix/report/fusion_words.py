"""What the summary of `fuse` says, in words for the terminal and the page."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

FAULT_WORDS = {
    "gps": ("Fixes", "jumped or were stale, and were left out"),
    "imu": ("The IMU", "was silent, frozen or at odds with the fixes"),
    "odometer": ("The wheels", "were silent, dead or slipping"),
    "magnetometer": ("The magnetometer", "was disturbed or frozen"),
    "clock": ("The fixes' clock", "jumped, and was corrected"),
}
_MOTIONS = {
    "rolling": "It goes where it points, as on wheels.",
    "carried": "It goes where it points through water or air, as a boat or a plane does.",
    "free": "It moves freely, as in flight or in a hand.",
}
_MOST_NAMED = 3


def verdict(summary: Mapping[str, Any]) -> str:
    if summary["distance"] is None:
        words = f"Fused {summary['duration']:,.0f} s of orientation. An IMU alone gives no position"
    else:
        words = f"Fused {summary['distance']:,.0f} m in {summary['duration']:,.0f} s"
    skipped = "".join(f", {count:,} skipped ({cause})" for cause, count in summary["skipped"].items())
    if "fixes" in summary:
        outages = summary["outages"]
        words += f". Fixes: {summary['fixes_used']:,} used, {summary['fixes_rejected']:,} rejected{skipped}"
        words += f". Outages: {len(outages):,}"
        words += f", the longest {max(gap['seconds'] for gap in outages):,.0f} s." if outages else "."
    elif summary["distance"] is not None:
        words += ", with no GPS: the track is local, and starts at zero."
        words += f" Its end is good to {metres(summary['final_bound'])} (95%)."
    else:
        words += "."
    if "rmse" in summary:
        words += f" RMSE against the reference: {summary['rmse']:.2f} m"
        words += f" (the fixes alone: {summary['gps_rmse']:.2f} m)." if "gps_rmse" in summary else "."
    return words if summary["trusted"] else f"{_distrust(summary)} {words}"


def metres(value: float) -> str:
    return f"{value:,.{3 if value < 0.1 else 2 if value < 10 else 0}f} m"


def _distrust(summary: Mapping[str, Any]) -> str:
    when = _when(summary["unexplained"], summary["start"])
    return f"Do not trust the track {when}: the sensors disagree there, as when one fails or their clocks differ."


def fault_lines(summary: Mapping[str, Any]) -> list[str]:
    """A line for each sensor that had faults, with times from the track's start."""
    lines = []
    for sensor, (name, what) in FAULT_WORDS.items():
        if spans := [fault for fault in summary["faults"] if fault["sensor"] == sensor]:
            lines.append(f"{name} {what}, {_when(spans, summary['start'])}.")
    return lines


def _when(spans: Sequence[Mapping[str, float]], began: float) -> str:
    longest = sorted(sorted(spans, key=lambda span: -span["seconds"])[:_MOST_NAMED], key=lambda span: span["start"])
    times = [(round(span["start"] - began), round(span["end"] - began)) for span in longest]
    words = ", ".join(f"at {start:,} s" if start == end else f"from {start:,} to {end:,} s" for start, end in times)
    more = len(spans) - len(longest)
    return words + (f" and in {more:,} shorter stretch{'es' * (more > 1)}" if more else "")


def sensor_findings(summary: Mapping[str, Any]) -> list[tuple[str, str]]:
    """What the filter learned of each sensor, in words. Each ± is one standard deviation."""
    learned, found = summary["learned"], []

    def size(name: str, digits: int) -> str:
        return f"{learned[name]['value']:.{digits}f} ± {learned[name]['std']:.{digits}f}"

    def reads(name: str) -> str:
        error, std = 100 * (1 / learned[name]["value"] - 1), 100 * learned[name]["std"]
        return f"{abs(error):.1f}% {'high' if error > 0 else 'low'} (± {std:.1f}%)"

    if "motion" in summary and "fixes" in summary:
        found.append(("Motion", _MOTIONS[summary["motion"]]))
    if "current" in summary:
        east, north = summary["current"]
        towards = np.degrees(np.arctan2(east, north)) % 360
        found.append(("Current or wind", f"{np.hypot(east, north):.1f} m/s, towards {towards:.0f}° from north."))
    turns = f" Turns read {reads('turn_scale')}." if "turn_scale" in learned else ""
    if "gyro_bias" in learned:
        found.append(("Gyro", f"Its bias is {size('gyro_bias', 4)} rad/s.{turns}"))
    if "imu_up" in summary:
        words = f"Up is the IMU's {_axis(summary['imu_up'])} and forward its {_axis(summary['imu_forward'])}."
        if "accel_bias" in learned:
            words += f" Its forward bias is {size('accel_bias', 2)} m/s²."
        found.append(("Accelerometer", words))
    if "wheel_scale" in learned:
        found.append(("Wheels", f"Speed reads {reads('wheel_scale')}.{'' if 'gyro_bias' in learned else turns}"))
    if "gps_scatter" in summary:
        delay = f" They are stamped {size('delay', 2)} s late." if "delay" in learned else ""
        name = "GPS" if "gps" in summary["sensors"] else "Positions"
        found.append((name, f"Fixes scatter by {summary['gps_scatter']:.2g} m about their slower drift.{delay}"))
    return found


def _axis(direction: Sequence[float]) -> str:
    nearest = int(np.argmax(np.abs(direction)))
    if abs(direction[nearest]) > 0.9999:
        return ("+" if direction[nearest] > 0 else "−") + "xyz"[nearest]
    return "(" + ", ".join(f"{part:.2f}" for part in direction) + ")"
