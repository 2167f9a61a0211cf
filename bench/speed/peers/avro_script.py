"""The tuned script for Avro: confluent-kafka batches, fastavro and numpy, for the reconstruction error alone."""

from io import BytesIO
from operator import itemgetter
from pathlib import Path

from fastavro import schemaless_reader

from bench.speed.encodings import avro_schema
from bench.speed.peers.batches import report_batches
from bench.speed.peers.pca_error import errors_of, matrix_of, names

FRAME = 5  # bytes; the script knows its one schema, and asks no registry
schema, cells, levels = avro_schema(Path()), itemgetter(*names), []


def scored(batch: list) -> int:
    rows = [cells(schemaless_reader(BytesIO(message.value()[FRAME:]), schema)) for message in batch]
    errors = errors_of(matrix_of(rows))
    levels.append(errors.mean())
    return len(errors)


if __name__ == "__main__":
    report_batches(scored)
