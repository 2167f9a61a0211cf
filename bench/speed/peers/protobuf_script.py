"""The tuned script for Protobuf: confluent-kafka batches, protobuf and numpy, for the reconstruction error alone."""

from operator import attrgetter
from pathlib import Path

import numpy as np

from bench.speed.encodings import protobuf_class
from bench.speed.peers.batches import report_batches
from bench.speed.peers.pca_error import errors_of, is_vector, matrix_of, mean, names

FRAME = 6  # bytes, with the index of the type
Row = protobuf_class(Path())
parse, cells, levels = Row.FromString, attrgetter(*names), []
are_optional = Row.DESCRIPTOR.fields_by_name[names[0]].has_presence


def scored(batch: list) -> int:
    rows = [parse(message.value()[FRAME:]) for message in batch]
    if is_vector:
        matrix = np.array([np.asarray(cells(row)) for row in rows], mean.dtype)
    else:
        matrix = matrix_of(list(map(cells, rows)))
    if are_optional:  # only a zero may be a field that was not sent
        for row, column in np.argwhere(matrix == 0).tolist():
            if not rows[row].HasField(names[column]):
                matrix[row, column] = np.nan
    errors = errors_of(matrix)
    levels.append(errors.mean())
    return len(errors)


if __name__ == "__main__":
    report_batches(scored)
