"""Settings: localization from known landmarks."""

from wayfix.settings.section import Section


class LandmarkSettings(Section):
    """Localization from known landmarks."""
