"""Infers what each column holds when there is no model yet to say: numbers, vectors, times or text.

The first values of a column decide, and later ones are held to that. A cell that does not fit is never a reason to
turn a column of numbers into text: a few words count as missing, with a warning, and anything more is an error.
Text with too many values for a category is left out as soon as that shows, and is then only sampled, for numbers.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.config.model import ModelConfig
from monitor.errors import InputError
from monitor.schema.cells import number, seconds
from monitor.schema.coerce import Column, category_column, convert, vector_column
from monitor.schema.column_types import ColumnType, are_codes, are_words, guess, many_numbers, sampled
from monitor.schema.declared import Declared
from monitor.schema.features import MAX_FEATURES
from monitor.schema.lazy_text import LazyText, read_cells, sample_cells
from monitor.schema.names import Names, Spellings, quoted
from monitor.schema.role_rules import DATES, early_text_role, is_time_name
from monitor.wording import listed

NESTED, FOLDER_DATE = "lists of something other than numbers", "a date in the folder names"
INDEX = "the table's index"
_TEXT_KINDS = ("text", "code", "label")

_FEW_UNPARSABLE, _UNPARSABLE_SHARE = 3, 0.05
_FIRST_SAMPLE, _LATER_SAMPLE = 256, 16  # cells of a text column, in its first table and in each later one


@dataclass
class _State:
    kind: ColumnType
    width: int = 0
    cells: int = 0
    unparsable: int = 0
    first: str = ""  # where the first of those is
    texts: set[str] = field(default_factory=set)  # until they are too many for a category


class TypedTable(dict[str, NDArray[Any]]):
    """A Table that knows its TypeInference, whose `left_out` and `warnings` are complete after the last table."""

    inference: "TypeInference"


class TypeInference:
    """Turns the chunks of one file, or of one sample of messages, into Tables that agree on each column's type.

    Until a column has had a value it is all NaN, whatever it turns out to be.
    """

    def __init__(self, source: str, recipe: ModelConfig | None, *, live: bool) -> None:
        recipe = recipe or ModelConfig()
        self._source = source
        self._categories, self._excluded = Names(recipe.texts), Names(recipe.exclude)
        self._only = Names(recipe.wanted) if recipe.columns else None
        self._included, self._wanted = Names(recipe.include), Names(recipe.wanted)
        self._outputs = Names(recipe.outputs)
        self.live = live  # messages cannot be mended, so any few bad cells are passed over
        self._spellings = Spellings()
        self._states: dict[str, _State] = {}
        self._declared: Declared = {}
        self._unsent: set[int] = set()  # the rows of this table that lack a value which Debezium did not send
        self._rows = 0
        self.left_out: dict[str, str] = {}  # columns, each with the reason
        self.notes: list[str] = []  # what the reader has to say

    def is_text(self, name: str) -> bool:
        """Whether a reader should hand over the column's cells as written, even where they look like numbers."""
        if name in self._states:
            return self._states[name].kind in _TEXT_KINDS
        return name in self._categories or self._is_label(name)

    def declare(self, declared: Declared) -> None:
        """What the next table says of its own columns."""
        self._declared = declared

    def is_new(self, name: str) -> bool:
        return name not in self._states

    def note(self, text: str) -> None:
        if text and text not in self.notes:
            self.notes.append(text)

    def leave_out(self, name: str, reason: str) -> None:
        """Unless the recipe asks for the column."""
        if name not in self._wanted:
            self.left_out[name] = reason

    def table(self, columns: Mapping[str, Column | LazyText], *, typed: bool = False) -> TypedTable:
        """`typed` says that the format gives each column a type, so that digits held as text were meant as text."""
        table = TypedTable()
        table.inference = self
        for name, cells in self._spellings.unify(columns).items():
            if name in self.left_out:
                self._check_left_out(name, cells)
            elif (column := self._column(name, cells, typed)) is not None and name not in self.left_out:
                table[name] = column
        self._rows += len(next(iter(columns.values()), ()))
        if self._unsent:
            table.update({name: np.delete(column, list(self._unsent), axis=0) for name, column in table.items()})
            self._unsent.clear()
        return table

    @property
    def warnings(self) -> list[str]:
        notes = [
            f"Column {quoted(name)} has {state.unparsable:,} unreadable cell(s), taken as missing, {state.first}."
            for name, state in self._states.items()
            if state.unparsable
        ]
        if codes := [name for name, state in self._states.items() if state.kind == "code"]:
            notes.append(f"Read as codes, not as numbers: {listed(codes)}. List a measurement in `include`.")
        return [*self.notes, *notes]

    def _column(self, name: str, given: Column | LazyText, typed: bool) -> NDArray[Any] | None:
        if name in self._excluded:
            return _nothing(given)
        if self._only and name not in self._only:
            return _unlisted(name, given)
        if name not in self._states and self._is_free_text(name, given):
            return None
        cells = read_cells(given)
        state = self._states.get(name) or self._first(name, cells, typed)
        if state is None:
            return _nothing(cells)
        self._states[name] = state
        if state.width > MAX_FEATURES:
            raise self._error(name, f"has {state.width:,} values a row, over the limit of {MAX_FEATURES:,} features")
        if state.kind == "time":
            return _times(cells)
        if state.kind in _TEXT_KINDS:
            return self._texts(name, state, cells)
        values, faults = vector_column(cells, state.width) if state.width else convert(cells, number)
        if name not in self._outputs:
            self._unsent.update(row for row, reason in faults.items() if reason == "not_a_row")
        self._tolerate(name, state, cells, [row for row, reason in faults.items() if reason != "not_a_row"])
        return values

    def _first(self, name: str, cells: Column, typed: bool) -> _State | None:
        if name in self._categories and getattr(cells, "ndim", 1) == 1:
            return _State("text")
        if (found := guess(cells)) is None:
            return None
        declared = self._declared.get(name)
        if found.kind != "time" and declared in ("index", "period") and name not in self._wanted:
            self.left_out[name] = INDEX if declared == "index" else DATES
            return None
        if found.kind in ("number", "text") and self._is_label(name):
            return _State("label")
        if found.kind == "vector" and not found.width:
            self.left_out[name] = NESTED
            return None
        if found.kind == "number" and name not in self._included and are_codes(cells, typed):
            return _State("code")
        return _State(*found)

    def _is_label(self, name: str) -> bool:
        return self._declared.get(name) == "category" and name not in self._included

    def _texts(self, name: str, state: _State, cells: Column) -> NDArray[np.object_]:
        texts, _ = category_column(cells)
        if state.kind == "text" and name not in self._categories:
            self._check_text(name, texts)
        if self._may_leave_out(name) and (reason := _tally(name, state, texts)):
            self.left_out[name] = reason
        return texts

    def _may_leave_out(self, name: str) -> bool:
        """A fit on a topic would take a column that only its first tables have for a change upstream."""
        return name not in self._wanted and not (self.live and self._rows)

    def _is_free_text(self, name: str, cells: Column | LazyText) -> bool:
        """Leaves a new column out, if a sample is enough to show that it is neither numbers nor a category."""
        if not self._may_leave_out(name) or name in self._declared:
            return False
        sample, state = sample_cells(cells, _FIRST_SAMPLE), _State("text")
        if are_words(sample) and (reason := _tally(name, state, category_column(sample)[0])):
            self._states[name], self.left_out[name] = state, reason
        return name in self.left_out

    def _check_left_out(self, name: str, cells: Column | LazyText) -> None:
        is_text = name in self._states and self._states[name].kind == "text"
        if is_text and not are_words(sample_cells(cells, _LATER_SAMPLE)):
            self._check_text(name, category_column(sampled(read_cells(cells)))[0])

    def _check_text(self, name: str, texts: NDArray[np.object_]) -> None:
        if many_numbers(set(sampled(texts))):
            raise self._error(name, f"starts as text, yet holds numbers in the rows after row {self._rows:,}")

    def _tolerate(self, name: str, state: _State, cells: Column, unparsable: list[int]) -> None:
        state.cells += len(cells)
        if not unparsable:
            return
        # An unparsable cell with a digit, #DIV/0! aside, is a formatted number. Dropping those would bias the fit.
        formatted = [] if self.live else [row for row in unparsable if re.match(r"[^#]*\d", str(cells[row]))]
        row = (formatted or unparsable)[0]
        where = f"row {self._rows + row + 1:,}" + ("" if self.live else f", {quoted(cells[row])}")
        state.unparsable += len(unparsable)
        state.first = state.first or f"the first in {where}"
        too_many = formatted or state.unparsable > max(_FEW_UNPARSABLE, _UNPARSABLE_SHARE * state.cells)
        if too_many and name not in self._outputs:
            holds = f"lists of {state.width} numbers" if state.width else "numbers"
            if formatted and state.width and "..." in str(cells[row]):
                raise self._error(name, f"holds arrays that were printed with '...' for most values ({where})")
            raise self._error(
                name,
                f"holds {holds}, but {state.unparsable:,} of its first {state.cells:,} cells cannot be read as such "
                f"({where}). Write numbers plainly, as in 1234.5, and leave a missing one empty",
            )

    def _error(self, name: str, problem: str) -> InputError:
        return InputError(
            f"{self._source}: column {quoted(name)} {problem}. "
            "If it is not a numeric feature, list it under `model.categories` or `model.exclude`, "
            "or give `fit` --categories or --exclude"
        )


def _tally(name: str, state: _State, texts: NDArray[np.object_]) -> str | None:
    """Adds to what the column has held, and gives the reason to leave it out once there is one."""
    cells = texts.tolist()
    state.cells += len(cells) - cells.count(None)
    state.texts |= set(cells) - {None}
    if reason := early_text_role(name, state.texts, state.cells):
        state.texts.clear()
    return reason


def _nothing(cells: Column | LazyText) -> NDArray[np.float64]:
    return np.broadcast_to(np.nan, len(cells))


def _unlisted(name: str, given: Column | LazyText) -> NDArray[Any]:
    """A column outside the recipe's `columns` is not read, unless it may give the order of the rows."""
    if are_words(sample_cells(given, _LATER_SAMPLE)):
        return _nothing(given)
    cells = read_cells(given)
    found = guess(cells[:100])
    if found and found.kind == "time":
        return _times(cells)
    if found and found.kind == "number" and is_time_name(name):
        return convert(cells, number)[0]
    return _nothing(cells)


def _times(cells: Column) -> NDArray[np.datetime64]:
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "M":
        return cells
    with np.errstate(invalid="ignore", over="ignore"):
        return (convert(cells, seconds)[0] * 1e6).astype("datetime64[us]")
