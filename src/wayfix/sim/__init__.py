"""Simulated robots, drawn from the filters' own models."""
