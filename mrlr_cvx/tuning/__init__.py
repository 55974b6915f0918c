"""The search for γ and λ on held-out rows, for any loss and penalty."""
