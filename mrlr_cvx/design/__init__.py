"""X, laid out for the kernels, with its products and the gradient through it."""
