"""Inputs and settings in, a result out: what each command runs."""
