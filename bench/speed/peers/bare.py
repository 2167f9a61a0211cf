"""No monitor, but a ceiling for one: the tuned script's loop, with simdjson parsing each message and nothing else."""

from contextlib import suppress

import simdjson

from bench.speed.peers.batches import report_batches

parse = simdjson.Parser().parse


def parsed(batch: list) -> int:
    """No value is taken out of the parser, and none is scored."""
    remaining, count = iter(batch), 0
    while True:
        with suppress(ValueError):
            for message in remaining:
                parse(message.value())
                count += 1
            return count


if __name__ == "__main__":
    report_batches(parsed)
