"""Penalties that separate over the rows of beta."""
