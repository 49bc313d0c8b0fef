"""Scoring an estimate against a reference."""
