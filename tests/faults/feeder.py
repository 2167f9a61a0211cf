"""Steady traffic of numbered rows, whose distribution changes on demand."""

import itertools
import json
import threading

import numpy as np

from tests.support.targets import WIDTH

TICK_SECONDS, ROWS_A_TICK = 0.1, 40
INVALID_EVERY = 499


class World:
    """Stored vectors lie near one plane. Live rows add a second plane, which each drift replaces."""

    def __init__(self, seed):
        self._random = np.random.default_rng(seed)
        self._stored = self._plane()
        self.drift()

    def drift(self):
        self.regime = self._plane(), 0

    def shift(self):
        """Live rows move within their plane."""
        self.regime = self.regime[0], np.array([4, 0])

    def stored(self, count):
        return self._random.normal(size=(count, 2)) @ self._stored + self._random.normal(0, 0.1, (count, WIDTH))

    def live(self, count):
        plane, centre = self.regime
        return self.stored(count) + (centre + self._random.normal(size=(count, 2))) @ plane

    def _plane(self):
        """Each column keeps its spread, since rows whose norm or scale changed would be broken and not drifted."""
        angles = self._random.uniform(0, 2 * np.pi, WIDTH)
        return 2**0.5 * np.array([np.cos(angles), np.sin(angles)])


class Feeder:
    """`delivered` lists the serial number of each row that the broker acknowledged."""

    def __init__(self, broker, topic, world):
        self.delivered = []
        self.partitions = len(broker.ends(topic))
        self._broker, self._topic, self._world = broker, topic, world
        self._serials = itertools.count()

    def start(self):
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._feed, daemon=True)
        self._thread.start()

    def stop(self):
        self._stop.set()
        self._thread.join()

    def _feed(self):
        producer = self._broker.producer(enable_idempotence=True)
        while not self._stop.wait(TICK_SECONDS):
            for row, serial in zip(self._world.live(ROWS_A_TICK).round(3).tolist(), self._serials, strict=False):
                value = f'{{"serial":"{serial:09}","x":{json.dumps(row)}' + "}" * bool(serial % INVALID_EVERY)
                producer.produce(self._topic, value, partition=serial % self.partitions, on_delivery=self._note(serial))
            producer.poll(0)
        producer.flush(10)

    def _note(self, serial):
        return lambda error, _: error or self.delivered.append(serial)
