"""Fitting a model from the source's newest rows, with no file and no earlier model."""

from collections.abc import Iterator
from contextlib import closing

from monitor.config.model import ModelConfig
from monitor.config.root import Config
from monitor.errors import InputError
from monitor.jobs.extent import size
from monitor.model.features import Table
from monitor.model.fit import fit_tables
from monitor.model.model import Model
from monitor.rows.decode.open import to_tables
from monitor.rows.open import open_replay
from monitor.rows.sample import newest, sample


def fit_source(config: Config, recipe: ModelConfig) -> Model:
    source, limit = config.source, config.refit.max_rows
    if not (source.kafka or source.file):
        raise InputError("give a file to fit on, or set `source` in the config to fit on its newest rows")
    name = f"the topic {source.kafka.topic}" if source.kafka else str(source.file)
    with closing(open_replay(source)) as replay:
        ranges = newest(replay, replay.extent(), limit)
        if not size(ranges):
            raise InputError(f"{name} holds no rows to fit on")

        def tables() -> Iterator[Table]:
            return to_tables(source, (messages.values for messages in sample(replay, ranges, limit)), recipe)

        return fit_tables(tables, recipe, source=name, ranges=ranges)
