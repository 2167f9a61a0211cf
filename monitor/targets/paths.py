"""Keeps each output apart from raw data, the store and the other outputs."""

import os
from pathlib import PurePosixPath

from monitor.config.targets import FaissConfig, ParquetConfig, TargetSettings, TopicConfig
from monitor.errors import InputError


def real(location: str) -> PurePosixPath:
    """One spelling for each place, with links followed."""
    return PurePosixPath(location if "://" in location else os.path.realpath(location))


def check_paths(config: TargetSettings) -> None:
    outputs = {
        f"the output of target {target.name!r}": target.output
        for target in config.reproject
        if isinstance(target, ParquetConfig | FaissConfig | TopicConfig)
    }
    inputs = {
        f"the input of target {t.name!r}": t.input
        for t in config.reproject
        if isinstance(t, ParquetConfig | FaissConfig)
    }
    others = {**inputs, **outputs, "the store": config.store, "the source file": config.source.file}
    for what, output in outputs.items():
        for other, location in others.items():
            if other != what and location and (relation := _relation(real(output), real(location))):
                raise InputError(f"{what} ({output}) {relation} {other} ({location}); give it a folder of its own")


def _relation(one: PurePosixPath, other: PurePosixPath) -> str | None:
    if one == other:
        return "is also"
    if one.is_relative_to(other):
        return "is inside"
    return "contains" if other.is_relative_to(one) else None
