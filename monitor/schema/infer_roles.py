"""Infers what each column of a training table is: a number, a vector, a category, or something to leave out."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.config.model import ModelConfig
from monitor.errors import InputError
from monitor.schema.assemble import length
from monitor.schema.category import boolean_spelling
from monitor.schema.coerce import category_column
from monitor.schema.features import MAX_FEATURES, Features, Table
from monitor.schema.infer_types import NESTED, TypeInference
from monitor.schema.names import Names
from monitor.schema.role_rules import DATES, number_role, text_role
from monitor.wording import did_you_mean, listed

EMPTY, EXCLUDED = "no values", "excluded by the recipe"
_REMEDIES = {EMPTY: "", DATES: "", NESTED: " If a message holds its rows there, name it in `source.root`."}


class Roles(NamedTuple):
    features: Features
    left_out: dict[str, str]  # columns, each with the reason
    notes: Sequence[str]  # from the reading of the tables

    @property
    def warnings(self) -> list[str]:
        notes = []
        for reason in dict.fromkeys(self.left_out.values()):
            names = listed([name for name, why in self.left_out.items() if why == reason])
            remedy = _REMEDIES.get(reason, " If that is wrong, list it in `include`.")
            if reason != EXCLUDED:
                notes.append(f"Left out of the features: {names} ({reason}).{remedy}")
        return [*notes, *self.notes]


def infer_roles(
    tables: Sequence[Table],
    recipe: ModelConfig,
    inference: TypeInference | None = None,
    order: NDArray[np.intp] | slice | None = None,
) -> Roles:
    """`tables` are stretches of the training rows, and `inference` is what made them.

    `order` puts the rows in time order, where their times are known.
    """
    unread = inference.left_out if inference else {}
    present = list(dict.fromkeys(name for table in (*tables, unread) for name in table))
    recipe = _respelled(recipe, present)
    _check_named(recipe, present)
    roles, columns = dict[str, str](), dict[str, list[NDArray[Any]]]()
    for name in dict.fromkeys([*recipe.columns, *present]):
        if name in recipe.exclude or (recipe.columns and name not in recipe.wanted):
            roles[name] = EXCLUDED
        elif name in unread:
            roles[name] = unread[name]
        else:
            columns[name] = [table[name] if name in table else np.full(length(table), np.nan) for table in tables]
            roles[name] = _role(name, columns[name], recipe, order)

    def having(*wanted: str) -> tuple[str, ...]:
        return tuple(name for name, role in roles.items() if role in wanted)

    features = Features(
        numbers=having("number"),
        vectors=tuple((name, _vector_width(name, columns[name])) for name in having("vector")),
        categories=having("category"),
        outputs=having("output"),
        optional=tuple(name for name in having("category", "output") if name in recipe.outputs),
        booleans=tuple((name, *pair) for name in having("number", "category") if (pair := _boolean(columns[name]))),
    )
    left_out = {name: role for name, role in roles.items() if role not in ("number", "vector", "category", "output")}
    found = Roles(features, left_out, inference.warnings if inference else ())
    _check_width(len(features.numbers) + sum(width for _, width in features.vectors), found)
    return found


def _respelled(recipe: ModelConfig, present: list[str]) -> ModelConfig:
    """With its names as the rows spell them."""
    keys = ("columns", "include", "exclude", "categories", "outputs", "segments")
    lists = {key: tuple(Names(getattr(recipe, key)).spelled_in(present)) for key in keys}
    version = recipe.versioned_by and Names([recipe.versioned_by]).spelled_in(present)[0]
    try:
        return replace(recipe, versioned_by=version, **lists)
    except ValueError as error:
        raise InputError(str(error)) from None


def _boolean(parts: list[NDArray[Any]]) -> tuple[str, str] | None:
    """How the column spells true and false, if it holds nothing else."""
    if all(part.dtype.kind == "f" for part in parts):
        pieces = (piece for part in parts for piece in (part[:100], part))  # the first few settle most columns
        return ("1", "0") if all((np.isnan(x) | (x == 0) | (x == 1)).all() for x in pieces) else None
    return boolean_spelling({text for part in parts for text in set(part.tolist()) if isinstance(text, str)})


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


def _role(name: str, parts: list[NDArray[Any]], recipe: ModelConfig, order: NDArray[np.intp] | slice | None) -> str:
    """One of the kept roles, or the reason to leave the column out."""
    wanted = name in recipe.wanted
    if vectors := [part for part in parts if part.ndim == 2]:
        if name in recipe.texts:
            raise InputError(f"column {name!r} holds vectors, so it cannot be a category")
        if name in recipe.outputs:
            raise InputError(f"column {name!r} holds vectors, and an output is one number or label; `exclude` it")
        return "vector" if any(np.isfinite(part).any() for part in vectors) else EMPTY
    if name in recipe.texts:
        return "category"
    if any(part.dtype.kind == "M" for part in parts):
        if wanted:
            raise InputError(f"column {name!r} holds dates, which cannot be a feature; turn them into numbers first")
        return DATES
    if any(part.dtype == object for part in parts):
        texts = Counter[Any](chain.from_iterable(category_column(part)[0].tolist() for part in parts))
        del texts[None]
        return EMPTY if not texts else "category" if wanted else text_role(name, texts, texts.total())
    values = np.concatenate(parts or [np.empty(0)])[slice(None) if order is None else order]
    values = values if (finite := np.isfinite(values)).all() else values[finite]
    if not len(values):
        return EMPTY
    return (
        "output"
        if name in recipe.outputs
        else "number"
        if wanted
        else number_role(name, values, timed=order is not None)
    )
