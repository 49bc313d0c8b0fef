"""Markov decision processes, fully or partly observed."""
