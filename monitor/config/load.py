"""Reads the config: the YAML file, then the command line's overrides, then `${...}` references."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import msgspec

from monitor.config.root import Config
from monitor.config.serialization import pack, unpack
from monitor.config.targets import with_plugins
from monitor.config.validation import describe_error, match_choices
from monitor.config.values import Duration, Location, Secret
from monitor.config.yaml_parser import parse_yaml
from monitor.errors import InputError

CONFIG_VARIABLE = "DRIFTMON_CONFIG"
MAX_CONFIG_BYTES = 256 * 1024

_REFERENCE = re.compile(r"\$\$(?=\{)|\$\{(?:file:(?P<file>[^}]+)|(?P<name>\w+)(?::-(?P<default>[^}]*))?)\}")


class _FromCommandLine(str):
    """As a path, this is relative to the working directory rather than to the config file."""

    __slots__ = ()


@dataclass(frozen=True)
class ConfigFile:
    """Where the settings come from, so that they can be read again."""

    path: Path | None = None
    store: str | None = None
    settings: tuple[str, ...] = ()

    @classmethod
    def find(cls, path: Path | None, store: str | None, settings: Sequence[str]) -> Self:
        if path is None and Path("config.yaml").exists():
            path = Path("config.yaml")
        return cls(path and path.absolute(), store, tuple(settings))

    def command_options(self) -> str:
        """What a command needs to act on this monitor. Of `--set`, which may hold a secret, only the store."""
        options = []
        if self.path and self.path != Path(os.environ.get(CONFIG_VARIABLE) or "config.yaml").absolute():
            options += ["--config", str(self.path)]
        stores = [value for key, _, value in (setting.partition("=") for setting in self.settings) if key == "store"]
        if store := self.store or (stores[-1] if stores else None):
            options += ["--store", str(Path(store).absolute()) if Location(store).is_local else store]
        return shlex.join(options).encode(errors="replace").decode()  # a path need not be valid Unicode

    def load(self) -> Config:
        raw = self._read()
        for setting in self.settings:
            _override(raw, setting)
        if self.store:
            raw["store"] = _FromCommandLine(self.store)
        raw.setdefault("store", _FromCommandLine("state") if self.path is None else "state")
        try:
            config = msgspec.convert(
                match_choices(with_plugins(self._expand(raw, ""))), Config, strict=False, dec_hook=self._custom
            )
        except msgspec.ValidationError as error:
            # The unexpanded tree is the one shown, so that a referenced secret is never printed.
            raise InputError(describe_error(error, raw)) from None
        return unpack(pack(config))  # which leaves plain text where there was a _FromCommandLine

    def _read(self) -> dict[str, Any]:
        if self.path is None:
            return {}
        try:
            with self.path.open("rb") as file:
                data = file.read(MAX_CONFIG_BYTES + 1)
        except OSError as error:
            raise InputError(f"cannot read the config {self.path}: {error.strerror}") from None
        if len(data) > MAX_CONFIG_BYTES:
            raise InputError(f"the config {self.path} is over the limit of {MAX_CONFIG_BYTES // 1024} KiB")
        raw = parse_yaml(data, f"the config {self.path}")
        if not isinstance(raw, dict | None):
            raise InputError(f"the config {self.path} must be a mapping, with keys such as `store` and `source`")
        return raw or {}

    def _expand(self, value: Any, key: str) -> Any:
        if isinstance(value, dict):
            return {k: self._expand(v, f"{key}.{k}".lstrip(".")) for k, v in value.items() if v is not None}
        if isinstance(value, list):
            return [self._expand(item, f"{key}[{i}]") for i, item in enumerate(value)]
        if isinstance(value, str):
            return type(value)(_REFERENCE.sub(lambda match: self._referent(match, key), value))
        return value

    def _referent(self, match: re.Match[str], key: str) -> str:
        if match["file"]:
            try:
                return Path(self._absolute(match["file"])).read_text("utf-8-sig").rstrip("\r\n")
            except (OSError, UnicodeError) as error:
                why = getattr(error, "strerror", "it is not UTF-8 text")
                raise InputError(f"`{key}` refers to the file {match['file']}, which cannot be read: {why}") from None
        if not match["name"]:
            return "$"
        value = os.environ.get(match["name"]) or match["default"]
        if value is None:
            raise InputError(f"`{key}` refers to the environment variable {match['name']}, which is empty or not set")
        return value

    def _absolute(self, path: str) -> str:
        base = Path.cwd() if self.path is None or isinstance(path, _FromCommandLine) else self.path.parent
        return str(base / os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser raises on an unknown user

    def _custom(self, kind: type, value: Any) -> Any:
        if kind is Duration:
            return Duration.parse(value)
        if isinstance(value, dict | list | bool) or value == "":
            raise TypeError("expected text")
        if kind is Secret:
            return Secret(str(value))
        text = value if isinstance(value, str) else str(value)
        return Location(text if "://" in text else self._absolute(text))


def _override(raw: dict[str, Any], setting: str) -> None:
    key, equals, text = setting.partition("=")
    if not (key and equals):
        raise InputError(f"--set takes key.path=value, such as window.rows=500, not {setting!r}")
    *parents, last = re.sub(r"\[(\d+)\]", r".\1", key).split(".")
    value = _marked(parse_yaml(os.fsencode(text), f"the value of --set {key}"))
    node: Any = raw
    try:
        for part in parents:
            if isinstance(node, dict) and node.get(part) is None:
                node[part] = {}
            node = node[int(part) if isinstance(node, list) else part]
        node[int(last) if isinstance(node, list) else last] = value
    except (IndexError, TypeError, ValueError):
        raise InputError(f"--set {key}: the config has no such section or list item") from None


def _marked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _marked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_marked(item) for item in value]
    return _FromCommandLine(value) if isinstance(value, str) else value
