"""Whether the newest messages are what the model reads."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from monitor.cli.checks.finding import Check, Finding
from monitor.config.root import Config
from monitor.detection.verdict import Verdict
from monitor.formats.decoder import decode_batch, open_decoder, to_table
from monitor.model.detector import judge
from monitor.model.model import Model
from monitor.schema.messages import Messages
from monitor.schema.rows import Rows
from monitor.wording import listed

_NONE = Finding("messages", "warning", "there are no rows to try yet")
_MEND = "Compare `source.format` and `source.root` with what the producer writes"


def check_messages(config: Config, model: Model | None, messages: Messages) -> Check[None]:
    if model is None:
        yield _without_model(config, messages) if len(messages) else _NONE
        return
    batch = decode_batch(open_decoder(config.source, model.features), messages)
    if not len(rows := batch.rows):
        yield _NONE
        return
    origins = [f"partition {p}, offset {offset}" for p, offset in zip(batch.partitions, batch.offsets, strict=True)]
    verdict = judge(model, rows, config.detect)
    yield (decoded := _decoded(config, model, rows, origins, verdict))
    if decoded.status != "error":
        detail = f"as one window they are {verdict.finding}: {verdict.describe()}"
        yield Finding("verdict", "ok" if verdict.finding == "healthy" else "warning", detail)


def _without_model(config: Config, messages: Messages) -> Finding:
    if columns := list(to_table(config.source, messages.values, config.model)):
        return Finding("messages", "ok", f"the newest {len(messages)} have the columns {listed(columns)}")
    return Finding("messages", "error", f"none of the newest {len(messages)} is {config.source.format}. {_MEND}")


def _decoded(config: Config, model: Model, rows: Rows, origins: Sequence[str], verdict: Verdict) -> Finding:
    figures: dict[str, float] = {"tried": len(rows), "invalid": len(rows.problems)}
    detail = f"{len(rows) - len(rows.problems)} of the newest {len(rows)} decode as {config.source.format}"
    if rows.problems:
        causes = Counter(" in ".join(filter(None, problem)) for problem in rows.problems.values())
        counted = [f"{count} {cause}" for cause, count in causes.most_common()]
        detail += f"; invalid: {listed(counted)} (the first at {origins[min(rows.problems)]})"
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
    return numbers + [name for name, column in rows.categories.items() if all(cell is None for cell in column)]
