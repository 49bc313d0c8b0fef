"""Inertial navigation: one error-state Kalman filter, in a bank of hypotheses about the craft and its sensors."""
