"""A folder of configs: one monitor for each YAML file."""

import dataclasses
import os
from contextlib import suppress
from pathlib import Path

from monitor.config.load import ConfigFile
from monitor.config.root import Config, HttpConfig
from monitor.errors import InputError

MAX_MONITORS = 200


def is_folder(file: ConfigFile) -> bool:
    return file.path is not None and file.path.is_dir()


def config_files(folder: ConfigFile) -> dict[str, list[ConfigFile]]:
    """The files that have each name, with the folder's overrides.

    Links are followed afresh on each read, and hidden entries are left out: a ConfigMap's volume is made of both.
    """
    assert folder.path
    if folder.store:
        raise InputError("--store cannot be used with a folder of configs: each file names a store of its own")
    try:
        paths = sorted(filter(_is_config, folder.path.iterdir()))
    except OSError as error:
        raise InputError(f"cannot read the folder {folder.path}: {error.strerror}") from None
    if len(paths) > MAX_MONITORS:
        raise InputError(f"the folder {folder.path} has {len(paths)} configs, over the limit of {MAX_MONITORS}")
    found: dict[str, list[ConfigFile]] = {}
    for path in paths:
        name = path.stem.encode(errors="replace").decode()  # a file's name need not be text, but a label's value must
        found.setdefault(name, []).append(dataclasses.replace(folder, path=path))
    return found


def listeners(folder: ConfigFile) -> list[HttpConfig]:
    """The command line's `http` section; or else the different ones that files set, by name; or else the default."""
    if given := tuple(setting for setting in folder.settings if setting.startswith("http")):
        return [ConfigFile(settings=given).load().http]
    found = []
    for file, *_ in config_files(folder).values():
        with suppress(InputError):  # which is that monitor's trouble alone
            found.append(file.load().http)
    return [each for each in dict.fromkeys(found) if each != HttpConfig()] or [HttpConfig()]


def exclusive(config: Config) -> dict[object, str]:
    """What no two monitors can share, each with the words for it."""
    if "\0" in config.store:
        raise InputError("`store` has a NUL character. In double quotes, YAML reads a backslash as an escape")
    store = os.path.realpath(config.store) if config.store.is_local else config.store.rstrip("/")
    found: dict[object, str] = {store: f"the store {config.store}. Give each monitor a `store` of its own"}
    if (kafka := config.source.kafka) and kafka.group_id:
        for server in kafka.servers:
            found[server, kafka.topic, kafka.group_id] = (
                f"the group {kafka.group_id!r} on the topic {kafka.topic!r}, so each would see only part of the rows. "
                "Give each monitor a `source.kafka.group_id` of its own, or leave it out"
            )
    return found


def _is_config(path: Path) -> bool:
    # Unlike Path.is_file, this does not raise for one entry that may not be looked at.
    return path.suffix.lower() in (".yaml", ".yml") and not path.name.startswith(".") and os.path.isfile(path)  # noqa: PTH113
