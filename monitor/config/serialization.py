"""A loaded config as one line of JSON, secrets included, for a child process."""

import msgspec

from monitor.config.root import Config
from monitor.config.values import Duration, Secret


def pack(config: Config) -> bytes:
    def plain(value: object) -> object:
        if isinstance(value, Secret):
            return value.reveal()
        return float(value) if isinstance(value, Duration) else str(value)

    return msgspec.json.encode(config, enc_hook=plain)


def unpack(line: bytes) -> Config:
    return msgspec.json.decode(line, type=Config, dec_hook=lambda kind, value: kind(value))
