"""Losses. A loss sees only the linear predictor z."""
