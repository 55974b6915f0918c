"""Simulation studies: seeded, parallel and resumable."""
