"""Typed settings, a module per section, and the loader that every command uses."""
