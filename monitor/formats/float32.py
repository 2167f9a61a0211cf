"""Messages that are nothing but little-endian float32 values, in the model's order."""

from collections import Counter

import numpy as np

from monitor.schema.assemble import assemble
from monitor.schema.batch import Decoded
from monitor.schema.features import Features, Table
from monitor.schema.names import UNNAMED
from monitor.schema.rows import Problem


class Float32Decoder:
    def __init__(self, features: Features) -> None:
        self._features = features
        self._blank = np.full(features.width, np.nan, "<f4").tobytes()

    def decode(self, values: list[bytes]) -> Decoded:
        size = len(self._blank)
        data = bytearray().join([value if len(value) == size else self._blank for value in values])
        problems = {i: Problem("wrong_length") for i, value in enumerate(values) if len(value) != size}
        with np.errstate(invalid="ignore"):  # arbitrary bytes can spell a signalling NaN
            rows = assemble(self._features, np.frombuffer(data, "<f4").reshape(-1, self._features.width), {}, problems)
        return Decoded.of(rows, None)


def float32_table(values: list[bytes]) -> Table:
    """The messages of the commonest length."""
    sizes = Counter(len(value) for value in values if value and len(value) % 4 == 0)
    if not sizes:
        return {}
    [(size, _)] = sizes.most_common(1)
    data = bytearray().join([value for value in values if len(value) == size])
    return {UNNAMED: np.frombuffer(data, "<f4").reshape(-1, size // 4)}
