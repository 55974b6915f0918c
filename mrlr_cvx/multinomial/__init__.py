"""Multiresolution multinomial regression, from the solver up to the estimators."""
