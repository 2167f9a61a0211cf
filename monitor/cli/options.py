"""The options that every command takes, and those that several do."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monitor.config.folder import is_folder
from monitor.config.load import CONFIG_VARIABLE, ConfigFile
from monitor.config.root import Config
from monitor.errors import InputError

if TYPE_CHECKING:
    from monitor.model.model import Model

VersionOption = Annotated[
    str | None, typer.Option("--version", metavar="VERSION", help="Default: the held or pinned one.")
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _shared(
    config_file: Annotated[
        Path | None,
        typer.Option("--config", envvar=CONFIG_VARIABLE, metavar="FILE", help="Default: ./config.yaml, if present."),
    ] = None,
    store_location: Annotated[
        str | None, typer.Option("--store", metavar="PLACE", help="A folder, or s3://bucket/prefix.")
    ] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY.PATH=VALUE", help="Override a setting. Repeatable.")
    ] = None,
) -> ConfigFile:
    return ConfigFile.find(config_file, store_location, settings or ())


def with_config(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the shared options in place of its first parameter, a `Config` or a `ConfigFile`."""
    first, *own = inspect.signature(command).parameters.values()
    shared = inspect.signature(_shared).parameters

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        file = _shared(**{name: arguments.pop(name) for name in shared})
        if is_folder(file) and command.__name__ not in ("run_command", "worker_command"):
            raise InputError(f"{file.path} is a folder, which only `run` and `worker` take; name one monitor's file")
        command(file if first.annotation is ConfigFile else file.load(), **arguments)

    parameters = [*own, *shared.values()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def chosen_model(config: Config, version: str | None) -> "Model":
    from monitor.store.store import Store

    store = Store(config.store)
    return store.model(version or config.hold_version or store.pin(store.state()))
