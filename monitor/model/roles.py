"""Settles what each column of a training table is: a number, a vector, a category, or something to leave out."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.config.model import ModelConfig
from monitor.errors import InputError
from monitor.model.columns import as_texts
from monitor.model.features import MAX_FEATURES, Features, Matrix, Table
from monitor.model.reading.names import Names
from monitor.model.reading.settle import NESTED, Settler
from monitor.wording import did_you_mean, listed

MAX_CATEGORIES = 200
# With fewer values than this, a pattern in them is no evidence.
_ENOUGH = 20

# A table shorter than this may well have been sorted by hand.
_LONG = 50

_ID = re.compile(r"(.* )?(id|uuid|guid)|id .*|(kafka|partition|record) offset")
_COUNTER = re.compile(r"index|idx|row|key|offset|unnamed \d+|index level \d+|(.* )?(seq|sequence|serial|no|nr|number)")
_RUNNING = re.compile(r".* total|(.* )?(cum|cumsum|cumulative|counter|uptime|elapsed|odometer)( .*)?")
_CLOCK = re.compile(r"t|ts|time|date|datetime|epoch|(.* )?timestamp( .*)?")
_TIME = re.compile(r"(\b(t|ts|epoch|unix|at|when|created|updated|modified|seen)|time|stamp|date)\b")
_TIME_UNIT = re.compile(r"\b(s|secs?|seconds|ms|millis|us|micros|ns|nanos|dt|utc)\b|(edat|edon)\b")
_DATE = re.compile(r"\d{4}[-/]\d\d?[-/]\d\d?([T ].*)?|\d\d?[-/.]\d\d?[-/.]\d{4}([T ,].*)?|\d\d?:\d\d:\d\d.*")
_EPOCH = (6.3e8, 4.1e9)  # the years 1990 to 2100, in seconds

EMPTY, IDENTIFIER, TIMESTAMP, EXCLUDED = "no values", "an identifier", "a timestamp", "excluded by the recipe"
DATES, RISING = "dates or times", "it keeps rising or falling, as an identifier, a counter or a clock does"
_NO_REMEDY = (EMPTY, DATES, NESTED)


class Roles(NamedTuple):
    features: Features
    left_out: dict[str, str]  # columns, each with the reason
    notes: Sequence[str]  # from the reading of the tables

    @property
    def warnings(self) -> list[str]:
        notes = []
        for reason in dict.fromkeys(self.left_out.values()):
            names = listed([name for name, why in self.left_out.items() if why == reason])
            remedy = "" if reason in _NO_REMEDY else " If that is wrong, list it in `include`."
            if reason != EXCLUDED:
                notes.append(f"Left out of the features: {names} ({reason}).{remedy}")
        return [*notes, *self.notes]


def settle(tables: Sequence[Table], recipe: ModelConfig, settler: Settler | None = None) -> Roles:
    """`tables` are stretches of the training rows, in order, and `settler` is what made them."""
    unread = settler.left_out if settler else {}
    present = list(dict.fromkeys(name for table in (*tables, unread) for name in table))
    recipe = _respelled(recipe, present)
    _check_named(recipe, present)
    numbers, vectors, categories, left_out = [], [], [], {}
    for name in dict.fromkeys([*recipe.columns, *present]):
        if name in recipe.exclude or (recipe.columns and name not in recipe.wanted):
            left_out[name] = EXCLUDED
            continue
        parts = [table[name] for table in tables if name in table]
        role = unread.get(name) or _role(name, parts, recipe)
        if role == "number":
            numbers.append(name)
        elif role == "vector":
            vectors.append((name, _vector_width(name, parts)))
        elif role == "category":
            categories.append(name)
        else:
            left_out[name] = role
    roles = Roles(
        Features(tuple(numbers), tuple(vectors), tuple(categories)), left_out, settler.warnings if settler else ()
    )
    _check_width(len(numbers) + sum(width for _, width in vectors), roles)
    return roles


def _respelled(recipe: ModelConfig, present: list[str]) -> ModelConfig:
    """With its names as the rows spell them."""
    keys = ("columns", "include", "exclude", "categories")
    try:
        return replace(recipe, **{key: tuple(Names(getattr(recipe, key)).spelled_in(present)) for key in keys})
    except ValueError as error:
        raise InputError(str(error)) from None


def _check_named(recipe: ModelConfig, present: list[str]) -> None:
    for name in recipe.wanted + recipe.exclude:
        if name not in present:
            hint = did_you_mean(name, present)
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
        return DATES
    if any(part.dtype == object for part in parts):
        texts = [text for part in parts for text in as_texts(part).tolist() if text is not None]
        return EMPTY if not texts else "category" if wanted else _text_role(texts)
    values = np.concatenate(parts)
    values = values[np.isfinite(values)]
    return EMPTY if not len(values) else "number" if wanted else _number_role(name, values)


def _text_role(texts: list[str]) -> str:
    distinct = set(texts)
    if all(map(_DATE.fullmatch, distinct)):
        return DATES
    if len(distinct) > max(len(texts) / 2, _ENOUGH / 2) or 2 < len(distinct) == len(texts):
        return "free text" if any(" " in text for text in distinct) else IDENTIFIER
    return "category" if len(distinct) <= MAX_CATEGORIES else f"text with over {MAX_CATEGORIES} different values"


def _number_role(name: str, values: Matrix) -> str:
    """Order alone never counts against fractions, since a file may be sorted by a measurement."""
    words = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+", name)).lower()
    if _is_timestamp(words, values):
        return TIMESTAMP
    if _RUNNING.fullmatch(words) and len(values) >= _LONG and _ordered(values) and len(np.unique(values)) > 3:
        return RISING
    if (values[:100] % 1).any() or (values % 1).any():
        return "number"
    distinct = np.unique(values)
    unique = len(distinct) == len(values)
    if _are_days(distinct):
        return TIMESTAMP
    if _ID.fullmatch(words):
        return "category" if len(distinct) <= min(MAX_CATEGORIES, len(values) / 10) else IDENTIFIER
    if unique and (not words or _COUNTER.fullmatch(words)) and _ordered(values):
        return IDENTIFIER
    running = unique and len(values) >= _ENOUGH and np.mean(np.diff(distinct) == 1) >= 0.99
    return IDENTIFIER if running else RISING if _keeps_going(values, jitter=unique) else "number"


def _are_days(distinct: Matrix) -> bool:
    """Dates written as 20260131."""
    if not 19900101 <= distinct[0] <= distinct[-1] <= 21001231:
        return False
    month, day = np.divmod(distinct % 10_000, 100)
    return bool(((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())


def _is_timestamp(words: str, values: Matrix) -> bool:
    low, high = values.min(), values.max()
    epoch = any(_EPOCH[0] * unit <= low and high <= _EPOCH[1] * unit for unit in (1, 1e3, 1e6, 1e9))
    if _CLOCK.fullmatch(words) and len(values) >= _ENOUGH and len(words) > 1 and _ordered(values):
        return True
    if not epoch:
        return False
    if _TIME.search(words) and (high < 1.25 * low or _ordered(values)):
        return True
    # A name such as ingest_ms says less, so the span must be as narrow as a few months.
    if _TIME_UNIT.search(words) and low < high < 1.02 * low:
        return True
    steps = np.diff(values)
    even = len(values) >= _ENOUGH and np.mean((steps > 0) & np.isclose(steps, np.median(steps), 1e-3)) >= 0.9
    return bool(even) or _keeps_going(values, jitter=True)


def _keeps_going(values: Matrix, *, jitter: bool) -> bool:
    """Whether the column moves one way through all the rows, so that later ones must leave its range.

    A cycle such as the hour comes back, a rare step stands still for long, and noise goes both ways. With `jitter`,
    neighbours may be out of order, as ids and times are that several writers gave.
    """
    if len(values) < _LONG or not _ordered(values[:: max(1, len(values) // 200) if jitter else 1]):
        return False
    steps = np.sign(np.diff([np.median(tenth) for tenth in np.array_split(values, 10)]))
    return bool(abs(steps.sum()) >= 8)


def _ordered(values: Matrix) -> bool:
    steps = np.diff(values)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    return bool(min(rises, falls) < 0.05 * (rises + falls))
