"""The options that every command takes, and the ways that commands print."""

import functools
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from monitor.config.load import ConfigFile

Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def _shared(
    config_file: Annotated[
        Path | None,
        typer.Option("--config", envvar="DRIFTMON_CONFIG", metavar="FILE", help="Default: ./config.yaml, if present."),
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
        command(file if first.annotation is ConfigFile else file.load(), **arguments)

    parameters = [*own, *shared.values()]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def print_json(value: object) -> None:
    print(msgspec.json.encode(value).decode())


def tell(message: str) -> None:
    """Progress and remarks, which stay out of the results."""
    print(message, file=sys.stderr)
