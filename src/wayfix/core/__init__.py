"""Geometry, beliefs, logs, errors and compilation: what every other layer stands on."""
