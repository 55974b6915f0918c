"""The numerical core: matrix kernels, losses, penalties and the one FISTA loop."""
