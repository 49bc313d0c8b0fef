"""Roadmaps, and search in belief space."""
