"""The entries of `reproject`: the places where projections are stored."""

from monitor.config.values import Location, Section, Text


class ParquetConfig(Section, frozen=True, tag_field="kind", tag="parquet"):
    name: Text
    input: Location
    output: Location
    id: Text = "id"


TargetConfig = ParquetConfig
