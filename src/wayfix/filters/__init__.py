"""Bayes filters: predict and update on a belief."""
