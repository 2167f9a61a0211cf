"""Whether the newest messages are what the model reads."""

from collections import Counter

import numpy as np

from monitor.cli.checks.finding import Check, Finding
from monitor.config.model import ModelConfig
from monitor.config.root import Config
from monitor.config.source import SourceConfig
from monitor.detection.verdict import Verdict
from monitor.formats.decoder import count_rows, decode_batch, open_decoder, to_table
from monitor.model.detector import judge
from monitor.model.model import Model
from monitor.schema.batch import Batch
from monitor.schema.messages import Messages
from monitor.schema.rows import Rows
from monitor.wording import listed

_NONE = Finding("messages", "warning", "there are no rows to try yet")
_MEND = "Compare `source.format` and `source.root` with what the producer writes"


def check_messages(config: Config, model: Model | None, messages: Messages) -> Check[None]:
    if model is None:
        yield _without_model(config.source, config.model, messages) if len(messages) else _NONE
        return
    batch = decode_batch(open_decoder(config.source, model.features), messages)
    if not len(rows := batch.rows):
        yield _no_rows(messages) if len(messages) else _NONE
        return
    verdict = judge(model, rows, config.detect)
    yield (decoded := _decoded(config.source.format, model, batch, verdict))
    if decoded.status != "error":
        detail = f"as one window they are {verdict.finding}: {verdict.describe()}"
        yield Finding("verdict", "ok" if verdict.finding == "healthy" else "warning", detail)


def _no_rows(messages: Messages) -> Finding:
    detail = f"none of the newest {len(messages)} holds a new row: they are responses, deletes or snapshot rows"
    return Finding("messages", "warning", detail, {"tried": 0, "invalid": 0, "skipped": len(messages)})


def _without_model(source: SourceConfig, recipe: ModelConfig, messages: Messages) -> Finding:
    if columns := list(to_table(source, messages.values, recipe)):
        return Finding("messages", "ok", f"the newest {len(messages)} have the columns {listed(columns)}")
    if not count_rows(source, messages.values, recipe.columns):
        return _no_rows(messages)
    return Finding("messages", "error", f"none of the newest {len(messages)} is {source.format}. {_MEND}")


def _decoded(encoding: str, model: Model, batch: Batch, verdict: Verdict) -> Finding:
    rows = batch.rows
    figures: dict[str, float] = {"tried": len(rows), "invalid": len(rows.problems)}
    tried = f"the newest {len(rows)}"
    if batch.counts.max() > 1:
        tried = f"the {len(rows):,} rows in the newest {len(batch.messages)} messages"
    detail = f"{len(rows) - len(rows.problems):,} of {tried} decode as {encoding}"
    if skipped := int(np.count_nonzero(batch.counts == 0)):
        figures["skipped"] = skipped
        detail += f"; {skipped} messages hold no new row, as responses and deletes do not"
    if rows.problems:
        causes = Counter(" in ".join(filter(None, problem)) for problem in rows.problems.values())
        counted = [f"{count} {cause}" for cause, count in causes.most_common()]
        first = min(rows.problems)
        origin = f"partition {batch.partitions[first]}, offset {batch.offsets[first]}"
        detail += f"; invalid: {listed(counted)} (the first at {origin})"
    if 2 * len(rows.problems) > len(rows):
        mend = f"{_MEND}; {model.version} reads {listed(model.features.names)}"
        return Finding("messages", "error", f"{detail}. {mend}", figures)
    # The verdict knows which features were often missing in training too.
    if any(fault.kind == "missing" for fault in verdict.faults) and (absent := _absent(model, rows.valid())):
        mend = "Add them to the messages, or fit a model without them"
        return Finding("messages", "error", f"{detail}, but none has {listed(absent)}. {mend}", figures)
    return Finding("messages", "warning" if rows.problems else "ok", detail, figures)


def _absent(model: Model, rows: Rows) -> list[str]:
    numbers = [model.features.names[i] for i in np.flatnonzero(np.isnan(rows.values).all(axis=0))]
    texts = [name for name, column in rows.categories.items() if all(cell is None for cell in column)]
    return numbers + [name for name in texts if name not in model.features.optional]
