"""Checks of an implementation against the reference."""
