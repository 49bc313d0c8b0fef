"""`wayfix map`."""
