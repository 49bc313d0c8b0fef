"""Settings: planning and surveying."""

from wayfix.settings.section import Section


class PlannerSettings(Section):
    """Planning and surveying."""
