"""The places that store projections."""
