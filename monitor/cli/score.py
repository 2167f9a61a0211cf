"""`driftmon score`."""

import csv
import io
import sys
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from monitor.cli.options import Json, VersionOption, chosen_model
from monitor.cli.output import tell
from monitor.cli.progress import reading
from monitor.config.root import Config

if TYPE_CHECKING:
    from monitor.model.scoring import Scores
    from monitor.schema.rows import Rows


class _Line(msgspec.Struct, omit_defaults=True, gc=False):
    error: float
    t2: float
    projection: list[float] | None
    invalid: str | None = None
    feature: str | None = None
    missing: list[str] | None = None
    id: Any = msgspec.UNSET


def score_command(
    config: Config,
    file: Annotated[str, typer.Argument(help="A table with the model's columns.")],
    id_column: Annotated[
        str | None, typer.Option("--id", metavar="COLUMN", help="Carry this column through, as `id`.")
    ] = None,
    version: VersionOption = None,
    as_json: Json = False,
) -> None:
    """Print each row's error and T², as CSV. With --json, its projection too."""
    from monitor.formats.tables.read import read_with_fields
    from monitor.model import scoring

    model = chosen_model(config, version)
    header = b"" if as_json else b"error,t2,invalid,missing" + (b",id\n" if id_column else b"\n")
    fields, invalid, holed = [id_column] if id_column else [], 0, 0
    with reading(file) as progress:
        for batch, cells in read_with_fields(file, model.features, fields, progress, root=config.source.root):
            rows, ids = batch.rows, cells[id_column] if id_column else []
            scores, missing = scoring.score(model, rows), scoring.missing(model.features, rows)
            sys.stdout.buffer.write(header + (_json if as_json else _csv)(scores, rows, missing, ids))
            header, invalid, holed = b"", invalid + len(rows.problems), holed + len(missing)
    if invalid:
        tell(f"{invalid:,} rows could not be scored; their lines give the reason")
    if holed:
        tell(f"{holed:,} rows lack a feature, so their errors may be too low; see `missing` in their lines")


def _json(scores: "Scores", rows: "Rows", missing: dict[int, list[str]], ids: list[Any]) -> bytes:
    lines = list(map(_Line, scores.error.tolist(), scores.t2.tolist(), scores.projection.tolist()))
    for i, problem in rows.problems.items():
        lines[i].projection, lines[i].invalid, lines[i].feature = None, *problem
    for i, names in missing.items():
        lines[i].missing = names
    for line, cell in zip(lines, ids, strict=False):
        line.id = cell
    return msgspec.json.Encoder(enc_hook=str).encode_lines(lines)


def _csv(scores: "Scores", rows: "Rows", missing: dict[int, list[str]], ids: list[Any]) -> bytes:
    lines = list(map("%.9g,%.9g,,0\n".__mod__, zip(scores.error.tolist(), scores.t2.tolist(), strict=True)))
    for i, problem in rows.problems.items():
        lines[i] = f",,{problem.reason},\n"
    for i, names in missing.items():
        lines[i] = lines[i].removesuffix("0\n") + f"{len(names)}\n"
    if not ids:
        return "".join(lines).encode()
    cells = ([*line.rstrip().split(","), cell] for line, cell in zip(lines, ids, strict=True))
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(cells)
    return text.getvalue().encode(errors="replace")
