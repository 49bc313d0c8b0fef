"""Settings: tracking one object from lidar and radar."""

from wayfix.settings.section import Section


class TrackSettings(Section):
    """Tracking one object from lidar and radar."""
