"""The immutable model: fitting, scoring and its file format."""
