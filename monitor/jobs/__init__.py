"""Refits, gates, re-projection, and the runner that carries them out under a lease."""
