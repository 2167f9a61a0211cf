"""Generated streams. Each function returns rows in time order; cut them into training and live rows."""

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import lfilter

Floats = NDArray[np.float64]
DAY = 1440


def autoregressive(shocks: Floats, memory: float) -> Floats:
    """AR(1) down each column, with the variance of the shocks from the first row on."""
    gain = np.sqrt(1 - memory**2)
    return lfilter([gain], [1, -memory], shocks, axis=0, zi=(1 - gain) * shocks[:1])[0] if memory else shocks


def factors(
    random: Generator, rows: int, width: int = 10, rank: int = 3, noise: float | Floats = 0.3, memory: float = 0
) -> Floats:
    """Normal factors plus normal noise. `noise` is its standard deviation, or (rows, 1) of them."""
    loadings = random.normal(size=(rank, width))
    common, own = (autoregressive(random.normal(size=(rows, count)), memory) for count in (rank, width))
    return common @ loadings + noise * own


def heavy_tailed(random: Generator, rows: int, width: int = 10) -> Floats:
    """Factors and noise from Student's t with three degrees of freedom."""
    loadings = random.normal(size=(3, width))
    return random.standard_t(3, (rows, 3)) @ loadings + 0.3 * random.standard_t(3, (rows, width))


def seasonal(random: Generator, rows: int, width: int = 10, day: int = DAY) -> Floats:
    """The mean of each feature and the size of the noise follow the time of day."""
    angle = 2 * np.pi * np.arange(rows)[:, None] / day
    values = factors(random, rows, width, noise=0.3 * (1 + 0.3 * np.sin(angle)))
    return values + random.normal(size=width) * np.sin(angle + random.uniform(0, 2 * np.pi, width))


def nightly(random: Generator, rows: int, minutes: int = 30) -> Floats:
    """Calm rows, but for a job that makes them five times as noisy at the same hour each day."""
    return factors(random, rows, noise=np.where(np.arange(rows)[:, None] % DAY < minutes, 1.5, 0.3))


def bursts(random: Generator, rows: int, share: float = 0.01, length: int = 10) -> Floats:
    """A counter that is zero but for rare bursts."""
    active = np.convolve(random.random(rows) < share / length, np.ones(length))[:rows]
    return active * np.ceil(random.lognormal(2, 1, rows))


def telemetry(random: Generator, rows: int) -> Floats:
    """A server, a row a minute: 24 skewed gauges that follow a daily and weekly load and wander, 2 sawtooths, 4 sparse
    counters, 3 near-constants that step now and then, and 3 constants."""
    minute = np.arange(rows)[:, None]
    load = 0.5 * np.sin(2 * np.pi * minute / DAY) - 0.25 * (minute // DAY % 7 >= 5)
    common = np.hstack([load, 0.15 * autoregressive(random.standard_t(4, (rows, 3)), 0.9)])
    loadings = random.uniform(0, 1, (4, 24)) * (random.random((4, 24)) < 0.7)
    own = random.uniform(0.02, 0.15, 24) * autoregressive(random.standard_t(3, (rows, 24)), 0.5)
    wander = 0.04 * autoregressive(random.normal(size=(rows, 24)), 0.9997)
    gauges = np.exp((common @ loadings + own + wander).clip(-5, 5)) * 10.0 ** random.integers(0, 7, 24)
    sawtooths = minute / random.uniform(300, 3000, 2) % 1 + 0.01 * random.normal(size=(rows, 2))
    counters = np.column_stack([bursts(random, rows, share, 3) for share in (0.02, 0.01, 0.002, 0.0005)])
    steps = 8 + (autoregressive(random.normal(size=(rows, 3)), 0.995) > [2, 2.5, 3])
    return np.hstack([gauges, sawtooths, counters, steps, np.tile([0, 1, 64e9], (rows, 1))])


def sensors(random: Generator, rows: int) -> Floats:
    """A pump: 6 noisy readings of its duty, of which one is coarsely rounded, and 2 temperatures that creep."""
    duty = autoregressive(random.normal(size=(rows, 2)), 0.98)
    readings = duty @ random.normal(size=(2, 6)) + 0.5 * random.standard_t(5, (rows, 6))
    readings[:, 5] = np.round(readings[:, 5] / 2)
    creep = autoregressive(random.normal(size=(rows, 2)), 0.9995) + 0.1 * random.normal(size=(rows, 2))
    return np.hstack([readings, 70 + creep])


def with_incidents(random: Generator, live: Floats, spread: Floats, window: int) -> tuple[Floats, NDArray[np.bool_]]:
    """The rows with an incident in every fifth window, and which windows those are.

    An incident lasts from a quarter of the window to all of it, and shifts, ramps or shakes one to four of the features
    that have a `spread`, by 2 to 10 times that spread.
    """
    live, faulty = live.copy(), np.arange(len(live) // window) % 5 == 4
    for index in np.flatnonzero(faulty):
        length = random.integers(window // 4, window + 1)
        columns = random.choice(np.flatnonzero(spread), random.integers(1, 5), replace=False)
        shapes = np.ones(length), np.linspace(0, 1, length), random.normal(size=length)
        sizes = random.choice([-1, 1], len(columns)) * 2 * 5 ** random.random(len(columns)) * spread[columns]
        live[(index + 1) * window - length : (index + 1) * window, columns] += np.outer(
            shapes[random.integers(3)], sizes
        )
    return live, faulty
