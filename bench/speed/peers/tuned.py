"""A tuned script: confluent-kafka batches, orjson and numpy, for the reconstruction error alone."""

from operator import itemgetter

import orjson

from bench.speed.peers.batches import report_batches
from bench.speed.peers.pca_error import errors_of, matrix_of, names

cells, levels = itemgetter(*names), []


def rows_of(batch: list) -> list:
    rows = []
    for message in batch:
        try:
            record = orjson.loads(message.value())
            rows.append(cells(record))
        except KeyError:
            rows.append(tuple(map(record.get, names)))
        except orjson.JSONDecodeError:
            pass
    return rows


def scored(batch: list) -> int:
    errors = errors_of(matrix_of(rows_of(batch)))
    levels.append(errors.mean())
    return len(errors)


if __name__ == "__main__":
    report_batches(scored)
