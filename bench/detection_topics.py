"""Incidents in real embeddings. Topics are k-means clusters (scikit-learn's) of all the banking queries."""

from collections.abc import Iterator

import numpy as np
from numpy.random import default_rng
from sklearn.cluster import KMeans

from bench.detection_cases import Case, read_embeddings

WINDOW = 1000
TOPICS = 40


def topic_incidents(seeds: range, each: int) -> Iterator[Case]:
    """Trained on 8,000 rows. Each window is drawn from the other 5,083, with no row twice."""
    banking, travel = read_embeddings()
    topics = KMeans(TOPICS, n_init=1, random_state=0).fit_predict(banking)
    for random in map(default_rng, seeds):
        trained, others = np.split(random.permutation(len(banking)), [8000])

        def drawn(allowed: np.ndarray = others, count: int = WINDOW, random=random) -> np.ndarray:
            return banking[random.choice(allowed, count, replace=False)]

        def mixed(rows: np.ndarray, allowed: np.ndarray = others, random=random) -> np.ndarray:
            return random.permutation(np.vstack([rows, drawn(allowed, WINDOW - len(rows))]))

        def surge(others: np.ndarray = others, random=random) -> np.ndarray:
            sizes = np.bincount(topics[others], minlength=TOPICS)
            own = topics[others] == random.choice(np.flatnonzero(sizes >= 125))
            return mixed(
                drawn(others[own], 100 + round(0.9 * WINDOW * own.mean()) if own.sum() > 150 else 122), others[~own]
            )

        windows, kinds = [], []
        for _ in range(each):
            made = {
                "": drawn(),
                "a 2% new topic": mixed(random.choice(travel, 20, replace=False)),
                "a known topic gains 10% of traffic": surge(),
                "a quarter of topics gone": drawn(others[random.permutation(TOPICS)[topics[others]] >= TOPICS // 4]),
                "5% zeros": mixed(np.zeros_like(banking[:50])),
                "10% one query": mixed(np.repeat(drawn(count=1), 100, axis=0)),
                "half the norm": drawn() / 2,
            }
            windows += made.values()
            kinds += made
        yield Case(banking[trained], np.vstack(windows), WINDOW, np.array(kinds) != "", tuple(kinds))
