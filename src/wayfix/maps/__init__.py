"""Occupancy grids, their distance fields and the ray caster."""
