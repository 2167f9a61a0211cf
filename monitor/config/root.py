"""The whole config."""

import re
from typing import Annotated

import msgspec

from monitor.config.detect import DetectConfig, WindowConfig
from monitor.config.model import ModelConfig
from monitor.config.refit import RefitConfig
from monitor.config.source import SourceConfig
from monitor.config.targets import TargetConfig
from monitor.config.values import Location, Section

VersionName = Annotated[str, msgspec.Meta(pattern=r"^v[1-9]\d*$", description="a version such as v3")]


class HttpConfig(Section, frozen=True):
    listen: str = "127.0.0.1:9464"

    def __post_init__(self) -> None:
        if not re.fullmatch(r".+:\d{1,5}", self.listen) or self.address[1] > 65535:
            raise ValueError(f"`listen` is {self.listen!r}; expected HOST:PORT, such as 0.0.0.0:9464")

    @property
    def address(self) -> tuple[str, int]:
        host, _, port = self.listen.rpartition(":")
        return host.strip("[]"), int(port)


class Config(Section, frozen=True):
    store: Location = Location("state")
    source: SourceConfig = SourceConfig()
    model: ModelConfig = ModelConfig()
    window: WindowConfig = WindowConfig()
    detect: DetectConfig = DetectConfig()
    refit: RefitConfig = RefitConfig()
    reproject: tuple[TargetConfig, ...] = ()
    http: HttpConfig = HttpConfig()
    hold_version: VersionName | None = None

    def __post_init__(self) -> None:
        names = [target.name for target in self.reproject]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two targets in `reproject` are named {name!r}; each needs its own name")
