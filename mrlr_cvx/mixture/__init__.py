"""Effects-nested mixture regression (Wang, Zhang and Ma)."""

from mrlr_cvx.mixture.api import MStep, m_step, prox
from mrlr_cvx.mixture.simulation import DESIGNS, MixtureSample, simulate

__all__ = ["DESIGNS", "MStep", "MixtureSample", "m_step", "prox", "simulate"]
