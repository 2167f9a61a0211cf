"""The base of everything in a baseline, all of which the artefact holds."""

import msgspec


class Stored(msgspec.Struct, frozen=True, eq=False, dict=True):
    """Each field states its key in the artefact, as `field(name=...)`, so that renaming it changes no stored model."""
