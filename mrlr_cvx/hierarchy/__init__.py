"""Named sets of classes, and what a fit says about them."""
