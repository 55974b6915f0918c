"""FISTA, working sets, paths and certificates, for any loss and penalty."""
