"""Settings: fusing GPS, IMU and odometer."""

from wayfix.settings.section import Section


class FuseSettings(Section):
    """Fusing GPS, IMU and odometer."""
