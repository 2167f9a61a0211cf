"""Incidents in real embeddings. Topics are k-means clusters (scikit-learn's) of all the banking queries."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator, default_rng
from sklearn.cluster import KMeans

from bench.detection_cases import Case, read_embeddings
from bench.detection_streams import Floats

WINDOW = 1000
TOPICS = 40


def topic_incidents(seeds: range, each: int) -> Iterator[Case]:
    """Trained on 8,000 rows. Each window is drawn from the other 5,083, with no row twice."""
    banking, travel = read_embeddings()
    topics = KMeans(TOPICS, n_init=1, random_state=0).fit_predict(banking)
    for random in map(default_rng, seeds):
        trained, others = np.split(random.permutation(len(banking)), [8000])
        made = [pair for _ in range(each) for pair in _windows(random, banking[others], topics[others], travel).items()]
        kinds, windows = zip(*made, strict=True)
        yield Case(banking[trained], np.vstack(windows), WINDOW, np.array(kinds) != "", kinds)


def _windows(random: Generator, rows: Floats, topics: np.ndarray, travel: Floats) -> dict[str, Floats]:
    def drawn(pool: Floats = rows, count: int = WINDOW) -> Floats:
        return random.choice(pool, count, replace=False)

    def mixed(some: Floats, pool: Floats = rows) -> Floats:
        return random.permutation(np.vstack([some, drawn(pool, WINDOW - len(some))]))

    surging = topics == random.choice(np.flatnonzero(np.bincount(topics) >= 0.025 * len(rows)))
    return {
        "": drawn(),
        "a 2% new topic": mixed(drawn(travel, 20)),
        "a known topic gains 10% of traffic": mixed(
            drawn(rows[surging], int(100 + 900 * surging.mean())), rows[~surging]
        ),
        "a quarter of topics gone": drawn(rows[random.permutation(TOPICS)[topics] >= TOPICS // 4]),
        "5% zeros": mixed(np.zeros_like(rows[:50])),
        "10% one query": mixed(np.repeat(drawn(count=1), 100, axis=0)),
        "half the norm": drawn() / 2,
    }
