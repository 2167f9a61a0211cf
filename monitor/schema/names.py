"""Field names: dotted paths for nested fields, matched whatever their letter case and surrounding spaces."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import Any, TypeVar

from monitor.errors import InputError
from monitor.schema.cells import Invalid
from monitor.schema.limits import MAX_DEPTH, MAX_FIELDS, MAX_NAME_LENGTH
from monitor.schema.wrappers import union_branch, unwrapped

KeyPath = tuple[str, ...]
_T = TypeVar("_T")

# The name of the one column in data that comes without names: a .npy file, a bare array, raw float32.
UNNAMED = "x"


@lru_cache(4096)
def fold(name: str) -> str:
    return unicodedata.normalize("NFC", ".".join(part.strip() for part in name.casefold().split(".")))


def words_of(name: str) -> str:
    """orderDate_2 as "order date 2"."""
    return " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+|\d+", name)).lower()


def quoted(text: object) -> str:
    """A name or a cell, short and printable, for an error message."""
    text = str(text)
    return repr(text if len(text) <= 60 else text[:57] + "...")


class Names:
    """Finds wanted names among the keys of a message or the columns of a file. An exact match comes first."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(names)
        self._exact = frozenset(self.names)
        self._folded = [fold(name) for name in self.names]
        self._any_folded = frozenset(self._folded)
        self._parents = {name[:at] for name in self._folded for at, letter in enumerate(name) if letter == "."}

    def __contains__(self, key: str) -> bool:
        return key in self._exact or fold(key) in self._any_folded

    def reach(self, key: str) -> bool:
        """Whether any is a field of the object with that name."""
        return bool(self._parents) and fold(key) in self._parents

    def under(self, key: str) -> list[str]:
        """Those that are fields of the object with that name."""
        prefix = f"{fold(key)}."
        return [name for name, folded in zip(self.names, self._folded, strict=True) if folded.startswith(prefix)]

    def spelled_in(self, keys: Collection[str]) -> Sequence[str]:
        """Each name as `keys` spells it; unchanged where they lack it."""
        spare = set(keys) - self._exact
        if not spare or len(keys) - len(spare) == len(self._exact):
            return self.names
        others = {fold(key): key for key in keys if key in spare}
        return [n if n in keys else others.get(folded, n) for n, folded in zip(self.names, self._folded, strict=True)]


class Spellings:
    """Gives each column the first spelling seen of its name, over many messages or files."""

    def __init__(self) -> None:
        self.names: dict[str, None] = {}
        self._first: dict[str, str] = {}

    def unify(self, fields: Mapping[str, _T]) -> Mapping[str, _T]:
        if fields.keys() <= self.names.keys():
            return fields
        unified: dict[str, _T] = {}
        for key, value in fields.items():
            name = key if key in self.names else self._first.get(fold(key), _tidy(key))
            if name != key and (name in fields or name in unified):  # as in a table that has both x and X
                name = key
            unified[self._register(name)] = value
        return unified

    def _register(self, name: str) -> str:
        if name not in self.names:
            if len(name) > MAX_NAME_LENGTH:
                raise InputError(f"the name {quoted(name)} is over the limit of {MAX_NAME_LENGTH} characters")
            if len(self.names) == MAX_FIELDS:
                raise InputError(f"the rows hold more than the limit of {MAX_FIELDS:,} different fields")
            self.names[name] = None
            self._first.setdefault(fold(name), name)
        return name


def _tidy(key: str) -> str:
    return key.strip().encode(errors="replace").decode()  # JSON can spell half of a surrogate pair


def leaves(record: dict[str, Any], wanted: Names | None = None, at: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Each value with its path. An object stays whole past the limits, and if it holds none of the `wanted` names."""
    branch = union_branch(record)
    if branch and (at or branch != "map") and not (wanted and wanted.reach(".".join((*at, branch)))):
        record = record[branch]
    for key, value in record.items():
        path = (*at, str(key))
        if type(value) is dict:
            name = ".".join(path)
            named = wanted is not None and name in wanted
            value = unwrapped(value) if named or wanted is None else value
            within = len(path) < MAX_DEPTH and len(name) < MAX_NAME_LENGTH
            if type(value) is dict and within and not named and (wanted is None or wanted.reach(name)):
                yield from leaves(value, wanted, path)
                continue
        yield path, value


def flatten(record: dict[str, Any], wanted: Names | None = None) -> dict[str, Any]:
    """{"a": {"b": 1}} as {"a.b": 1}. The limit on fields is for a fit, which has no `wanted` names to go by."""
    if dict in set(map(type, record.values())):
        found = islice(leaves(record, wanted), None if wanted else MAX_FIELDS + 1)
        record = {".".join(path): value for path, value in found}
    if wanted is None and len(record) > MAX_FIELDS:
        raise Invalid("too_large")
    return record
