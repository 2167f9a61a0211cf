"""Settles what each column of a training table is: a number, a vector, a category, or something to leave out."""

import difflib
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.config.model import ModelConfig
from monitor.errors import InputError
from monitor.model.columns import as_numbers, as_texts
from monitor.model.features import MAX_FEATURES, Features, Matrix, Table
from monitor.pca.diagnostics import listed

MAX_CATEGORIES = 200
# With fewer values than this, a pattern in them is no evidence.
_ENOUGH = 20

_ID = re.compile(r"(.* )?(id|uuid|guid)|id .*")
_COUNTER = re.compile(r"index|idx|row|key|offset|unnamed \d+|index level \d+|(.* )?(seq|sequence|serial|no|nr|number)")
_CLOCK = re.compile(r"t|ts|time|date|datetime|epoch|(.* )?timestamp( .*)?")
_TIME = re.compile(r"\b(t|ts|time|timestamp|stamp|date|datetime|epoch|unix|at|when|created|updated|modified|seen)\b")
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?([T ].*)?|\d\d?[-/.]\d\d?[-/.]\d{4}([T ,].*)?|\d\d?:\d\d:\d\d.*")
_DECIMAL = re.compile(r"-?\d+\.\d+(e[-+]?\d+)?")
_EPOCH = (6.3e8, 4.1e9)  # the years 1990 to 2100, in seconds

EMPTY, IDENTIFIER, TIMESTAMP, EXCLUDED = "no values", "an identifier", "a timestamp", "excluded by the recipe"
QUOTED = "numbers stored as text"
_REMEDIES = {EMPTY: "", QUOTED: " Store and send them as numbers to have them watched."}


class Roles(NamedTuple):
    features: Features
    left_out: dict[str, str]  # columns, each with the reason

    @property
    def warnings(self) -> list[str]:
        notes = []
        for reason in dict.fromkeys(self.left_out.values()):
            names = listed([name for name, why in self.left_out.items() if why == reason])
            remedy = _REMEDIES.get(reason, " If that is wrong, list it in `include`.")
            if reason != EXCLUDED:
                notes.append(f"Left out of the features: {names} ({reason}).{remedy}")
        return notes


def settle(tables: Sequence[Table], recipe: ModelConfig) -> Roles:
    """`tables` are stretches of the training rows, in order."""
    present = list(dict.fromkeys(name for table in tables for name in table))
    _check_named(recipe, present)
    numbers, vectors, categories, left_out = [], [], [], {}
    for name in dict.fromkeys([*recipe.columns, *present]):
        if name in recipe.exclude or (recipe.columns and name not in recipe.wanted):
            left_out[name] = EXCLUDED
            continue
        parts = [table[name] for table in tables if name in table]
        role = _role(name, parts, recipe)
        if role == "number":
            numbers.append(name)
        elif role == "vector":
            vectors.append((name, _vector_width(name, parts)))
        elif role == "category":
            categories.append(name)
        else:
            left_out[name] = role
    roles = Roles(Features(tuple(numbers), tuple(vectors), tuple(categories)), left_out)
    _check_width(len(numbers) + sum(width for _, width in vectors), roles)
    return roles


def _check_named(recipe: ModelConfig, present: list[str]) -> None:
    for name in recipe.wanted + recipe.exclude:
        if name not in present:
            hint = "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(name, present, 1))
            raise InputError(
                f"the recipe names a column {name!r} that the rows lack.{hint} They have: {listed(present)}"
            )


def _check_width(width: int, roles: Roles) -> None:
    if width > MAX_FEATURES:
        raise InputError(f"the rows have {width:,} numeric features, and the limit is {MAX_FEATURES:,}")
    if width < 2:
        texts = [f"Read as text: {listed(roles.features.categories)}."] if roles.features.categories else []
        problem = f"a PCA needs at least two numeric features, and the rows have {width}."
        raise InputError(" ".join([problem, *texts, *roles.warnings]))


def _vector_width(name: str, parts: list[NDArray[Any]]) -> int:
    widths = {part.shape[1] for part in parts if part.ndim == 2 and not np.isnan(part[:, :1]).all()}
    if len(widths) > 1:
        raise InputError(f"the vectors of column {name!r} differ in length: {min(widths)} and {max(widths)}")
    return int(max(widths or {part.shape[1] for part in parts if part.ndim == 2}))


def _role(name: str, parts: list[NDArray[Any]], recipe: ModelConfig) -> str:
    """One of the kept roles, or the reason to leave the column out."""
    wanted = name in recipe.wanted
    if vectors := [part for part in parts if part.ndim == 2]:
        if name in recipe.categories:
            raise InputError(f"column {name!r} holds vectors, so it cannot be a category")
        return "vector" if any(np.isfinite(part).any() for part in vectors) else EMPTY
    if name in recipe.categories:
        return "category"
    if any(part.dtype.kind == "M" for part in parts):
        if wanted:
            raise InputError(f"column {name!r} holds dates, which cannot be a feature; turn them into numbers first")
        return TIMESTAMP
    if any(part.dtype == object for part in parts):
        texts = [text for part in parts for text in as_texts(part).tolist() if text is not None]
        if not _mostly_numbers(texts, mixed=any(part.dtype != object for part in parts)):
            return EMPTY if not texts else "category" if wanted else _text_role(texts)
    values = np.concatenate([as_numbers(part)[0] for part in parts])
    values = values[np.isfinite(values)]
    return EMPTY if not len(values) else "number" if wanted else _number_role(name, values)


def _mostly_numbers(texts: list[str], mixed: bool) -> bool:
    """Whether this is a numeric column that a few bad cells turned into text. Codes kept as text have no bad cell."""
    if len(as_numbers(np.array(texts[:200], dtype=object))[1]) > 100:
        return False
    numbers, bad = as_numbers(np.array(texts, dtype=object))
    varied = len(np.unique(numbers)) > _ENOUGH
    return len(bad) <= 0.1 * len(texts) and (mixed or (varied and bool(bad)))


def _text_role(texts: list[str]) -> str:
    distinct = set(texts)
    if all(map(_DATE.fullmatch, distinct)):
        return TIMESTAMP
    if len(distinct) > MAX_CATEGORIES and all(map(_DECIMAL.fullmatch, distinct)):
        return QUOTED
    if len(distinct) > max(len(texts) / 2, _ENOUGH / 2) or 2 < len(distinct) == len(texts):
        return "free text" if any(" " in text for text in distinct) else IDENTIFIER
    return "category" if len(distinct) <= MAX_CATEGORIES else f"text with over {MAX_CATEGORIES} different values"


def _number_role(name: str, values: Matrix) -> str:
    """Order alone never counts against a column, since a sensor may trend and a file may be sorted."""
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+", name)).lower()
    if _is_timestamp(words, values):
        return TIMESTAMP
    if (values[:100] % 1).any() or (values % 1).any():
        return "number"
    distinct = np.unique(values)
    unique = len(distinct) == len(values)
    if _ID.fullmatch(words):
        return "category" if len(distinct) <= min(MAX_CATEGORIES, len(values) / 10) else IDENTIFIER
    if unique and (not words or _COUNTER.fullmatch(words)) and _ordered(values):
        return IDENTIFIER
    running = unique and len(values) >= _ENOUGH and np.mean(np.diff(distinct) == 1) >= 0.99
    return IDENTIFIER if running else "number"


def _is_timestamp(words: str, values: Matrix) -> bool:
    low, high = values.min(), values.max()
    epoch = any(_EPOCH[0] * unit <= low and high <= _EPOCH[1] * unit for unit in (1, 1e3, 1e6, 1e9))
    if _CLOCK.fullmatch(words) and len(values) >= _ENOUGH and len(words) > 1 and _ordered(values):
        return True
    if not epoch:
        return False
    if _TIME.search(words):
        return bool(high < 1.25 * low) or _ordered(values)
    steps = np.diff(values)
    # With no name to go by, only a clock's even tick tells it from a large, growing measurement.
    return len(values) >= _ENOUGH and bool(np.mean((steps > 0) & np.isclose(steps, np.median(steps), 1e-3)) >= 0.9)


def _ordered(values: Matrix) -> bool:
    steps = np.diff(values)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(min(rises, falls) < 0.05 * (rises + falls))
