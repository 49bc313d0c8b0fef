"""What tuning has found out about each setting, and the settings that follow from it."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from wayfix.calibration.matched_track import Measured, Measurements
from wayfix.settings.amcl import alphas
from wayfix.settings.file import Settings, resolve
from wayfix.typedefs import Pose

MOUNT = ("log.mount.x", "log.mount.y", "log.mount.yaw")
FINEST = 2e-4
"""The least change of any setting that is made, however small its standard error."""
_ALPHA_NEEDS = {"alpha1": "turn_std", "alpha2": "yaw_std", "alpha3": "along_std", "alpha4": "turn_slip_std"}


class _Entry(NamedTuple):
    before: float
    after: float
    measured: Measured | None
    reason: str
    """Why the setting was left alone; empty if it was learned."""

    @property
    def changed(self) -> bool:
        return abs(self.after - self.before) > 0  # a mount that is not one is NaN


class Findings:
    """A value that a measurement agrees with is kept as it is, so tuning twice on one log changes nothing more."""

    def __init__(self, given: Settings) -> None:
        self._given = given
        self.entries: dict[str, _Entry] = {}

    @property
    def settings(self) -> Settings:
        changes: dict[str, Any] = {key: one.after for key, one in self.entries.items() if one.changed}
        if not changes.keys().isdisjoint(MOUNT):
            changes["log.mount"] = [self.entries[key].after for key in MOUNT]
        return resolve(self._given, {key: value for key, value in changes.items() if key not in MOUNT})

    def enter(self, key: str, found: Measured | str, *, doubts: float, given: float | None = None) -> None:
        """Take a measurement if it lies more than `doubts` standard errors from the setting."""
        if given is None:
            section, name = key.split(".")
            given = getattr(getattr(self._given, section), name)
        entry = self.entries.get(key) or _Entry(given, given, None, "")
        if isinstance(found, str):
            self.entries[key] = entry if entry.changed else entry._replace(measured=None, reason=found)
            return
        gap = found.error / 2 if entry.changed else doubts * found.error
        value = _rounded(found.value) if abs(found.value - entry.after) > max(gap, FINEST) else entry.after
        self.entries[key] = _Entry(entry.before, value, found, "")

    def enter_mount(self, present: Pose, found: Sequence[Measured | str]) -> None:
        for key, given, one in zip(MOUNT, present, found, strict=True):
            self.enter(key, one, doubts=2, given=given)
        if not self._given.tune.mount_position:
            self.take_back(
                MOUNT[:2],
                "scans cannot tell a misplaced laser from a robot that turns about another point than its base's "
                "origin; --set tune.mount_position=true moves it",
            )

    def enter_noise(self, found: Measurements) -> None:
        weights = {key: one for key, one in found.items() if key.endswith("_weight") and isinstance(one, Measured)}
        for key, one in found.items():
            self.enter(key, one, doubts=1)
        if any(self.entries[key].changed for key in weights):  # they are shares of one whole, so they change together
            for key, one in weights.items():
                self.entries[key] = self.entries[key]._replace(after=_rounded(one.value))

    def take_back(self, keys: Iterable[str], reason: str) -> None:
        for key in keys:
            if (entry := self.entries[key]).changed:
                self.entries[key] = entry._replace(after=entry.before, reason=reason)

    def summary(self) -> dict[str, Any]:
        rows = {
            key: {
                "before": one.before,
                "after": one.after,
                "measured": one.measured and float(one.measured.value),
                "standard_error": one.measured and float(one.measured.error),
            }
            for section in ("motion.", "laser.", "log.")
            for key, one in self.entries.items()
            if key.startswith(section)
        }
        left_alone = {key: self.entries[key].reason for key in rows if self.entries[key].reason}
        # AMCL gets what was measured, whether or not wayfix's own filter is better for it.
        measured = {key: row["measured"] for key, row in rows.items() if key.startswith("motion.")}
        amcl = alphas(resolve(self.settings, measured).motion)
        return {
            "odometry_scale": self.settings.motion.distance_scale,
            "values": rows,
            "left_alone": left_alone,
            "amcl": {name: _rounded(amcl[name]) for name, key in _ALPHA_NEEDS.items() if measured[f"motion.{key}"]},
        }


def _rounded(value: float) -> float:
    return round(float(value), 5)
