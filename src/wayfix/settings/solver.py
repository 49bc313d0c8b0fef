"""Settings: solving MDPs and POMDPs."""

from wayfix.settings.section import Section


class SolverSettings(Section):
    """Solving MDPs and POMDPs."""
