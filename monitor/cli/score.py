"""`driftmon score`."""

import sys
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from monitor.cli.options import Json, Version, chosen_model, tell
from monitor.cli.progress import reading
from monitor.config.root import Config

if TYPE_CHECKING:
    from monitor.model.features import Rows
    from monitor.model.scoring import Scores


class _Line(msgspec.Struct, omit_defaults=True, gc=False):
    error: float
    t2: float
    projection: list[float] | None
    invalid: str | None = None
    feature: str | None = None


def score(
    config: Config,
    file: Annotated[str, typer.Argument(help="A table with the model's columns.")],
    version: Version = None,
    as_json: Json = False,
) -> None:
    """Print each row's error and T², as CSV. With --json, its projection too."""
    from monitor.model import scoring
    from monitor.rows.tables.read import read_rows

    model = chosen_model(config, version)
    header, invalid = b"" if as_json else b"error,t2,invalid\n", 0
    with reading(file) as progress:
        for rows, _ in read_rows(file, model.features, progress, root=config.source.root):
            sys.stdout.buffer.write(header + (_json if as_json else _csv)(scoring.score(model, rows), rows))
            header, invalid = b"", invalid + len(rows.problems)
    if invalid:
        tell(f"{invalid:,} rows could not be scored; their lines give the reason")


def _json(scores: "Scores", rows: "Rows") -> bytes:
    lines = list(map(_Line, scores.error.tolist(), scores.t2.tolist(), scores.projection.tolist()))
    for i, problem in rows.problems.items():
        lines[i].projection, lines[i].invalid, lines[i].feature = None, *problem
    return msgspec.json.Encoder().encode_lines(lines)


def _csv(scores: "Scores", rows: "Rows") -> bytes:
    lines = list(map("%.9g,%.9g,\n".__mod__, zip(scores.error.tolist(), scores.t2.tolist(), strict=True)))
    for i, problem in rows.problems.items():
        lines[i] = f",,{problem.reason}\n"
    return "".join(lines).encode()
