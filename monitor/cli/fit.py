"""`driftmon fit` and `driftmon import`: the commands that add a model to the store."""

import logging
import textwrap
import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from monitor.cli.options import Json
from monitor.cli.output import print_json
from monitor.cli.progress import ProgressBar, reading
from monitor.cli.times import record_time
from monitor.config.model import RULES, Kernel, ModelConfig, Scale, Solver
from monitor.config.root import Config
from monitor.errors import InputError
from monitor.wording import listed

if TYPE_CHECKING:
    from monitor.model.model import Model

log = logging.getLogger(__name__)

_UNSEEN = "`error` stays inside its limit, so only `shifted` can follow"

Promote = Annotated[bool, typer.Option("--promote", help="Pin it, even if the store already has a pinned model.")]
_Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for the history.")]
_Columns = list[str] | None
_Exclude = Annotated[_Columns, typer.Option(metavar="COLUMN", help="Leave a column out. Repeatable.")]
_Include = Annotated[_Columns, typer.Option(metavar="COLUMN", help="Keep a column that a fit leaves out. Repeatable.")]
_Categories = Annotated[_Columns, typer.Option(metavar="COLUMN", help="Watch a column as a category. Repeatable.")]
_Outputs = Annotated[
    _Columns, typer.Option(metavar="COLUMN", help="A prediction or label: watched, and may be absent. Repeatable.")
]
_Segment = Annotated[_Columns, typer.Option(metavar="COLUMN", help="Judge each of its values on its own. Repeatable.")]
_VersionedBy = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="Names the upstream version. A new value in it is a fault.")
]


def fit_command(
    config: Config,
    file: Annotated[
        str | None,
        typer.Argument(help="Healthy rows, in order or with times. Default: the source's newest."),
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="T", help="With no file, use only rows from this record time, such as 2h.")
    ] = None,
    components: Annotated[str | None, typer.Option(metavar="K|SHARE|RULE", help=f"How many: {RULES}.")] = None,
    scale: Annotated[Scale | None, typer.Option(help="auto standardises columns, and only centres vectors.")] = None,
    solver: Annotated[Solver | None, typer.Option(help="auto chooses by the table's shape.")] = None,
    kernel: Annotated[Kernel | None, typer.Option(help="rbf is for curved data.")] = None,
    whiten: Annotated[bool | None, typer.Option(help="Give every projected column unit variance.")] = None,
    exclude: _Exclude = None,
    include: _Include = None,
    categories: _Categories = None,
    outputs: _Outputs = None,
    versioned_by: _VersionedBy = None,
    segment: _Segment = None,
    promote: Promote = False,
    reason: _Reason = None,
    as_json: Json = False,
) -> None:
    """Fit a model and its baseline, and project the stored vectors. A store's first model is pinned."""
    from monitor.formats.tables.read import read_tables
    from monitor.model.fit import fit_tables
    from monitor.refit.first_fit import fit_source
    from monitor.store.store import Store

    options = {"components": components, "scale": scale, "solver": solver, "kernel": kernel, "whiten": whiten}
    lists = {"exclude": exclude, "include": include, "categories": categories, "outputs": outputs, "segments": segment}
    recipe = _recipe(config.model, lists, versioned_by=versioned_by, **options)
    if file is None:
        model = fit_source(
            config.source,
            recipe,
            since=record_time(since, "--since", time.time()),
            ignored=Store(config.store).state().ignored if config.source.kafka else (),
            max_rows=config.refit.max_rows,
            window_rows=config.window.rows,
        )
    elif since:
        raise InputError("--since chooses rows from the source, and cannot be given with a file")
    else:
        with reading(file) as progress:
            model = fit_tables(
                lambda: read_tables(file, progress, recipe, config.source.root), recipe, source=_shown(file)
            )
    _add(config, model, promote, reason, as_json)


def import_command(
    config: Config,
    arrays: Annotated[Path, typer.Argument(help="A .npz or .json: `mean`, `components`, maybe `scale`, `features`.")],
    reference: Annotated[str, typer.Argument(help="Healthy rows in time order, to measure the baseline on.")],
    exclude: _Exclude = None,
    include: _Include = None,
    categories: _Categories = None,
    outputs: _Outputs = None,
    versioned_by: _VersionedBy = None,
    segment: _Segment = None,
    promote: Promote = False,
    reason: _Reason = None,
    as_json: Json = False,
) -> None:
    """Bring a PCA that was fitted elsewhere. Its projections stay the same, so an existing index stays valid."""
    from monitor.formats.named_arrays import read_arrays
    from monitor.formats.tables.read import read_tables
    from monitor.model.importers import from_arrays, reading_recipe

    given, features = read_arrays(arrays, required=("mean", "components"), optional=("scale",))
    lists = {"exclude": exclude, "include": include, "categories": categories, "outputs": outputs, "segments": segment}
    recipe = reading_recipe(_recipe(config.model, lists, versioned_by=versioned_by), features)
    with reading(reference) as progress:
        model = from_arrays(
            given["mean"],
            given["components"],
            lambda: read_tables(reference, progress, recipe, config.source.root),
            scale=given.get("scale"),
            features=features,
            recipe=recipe,
            source=f"{arrays.name}, calibrated on {_shown(reference)}",
        )
    _add(config, model, promote, reason, as_json)


def _shown(file: str) -> str:
    return file if "://" in file else Path(file).name


def _recipe(configured: ModelConfig, lists: dict[str, _Columns], **options: object) -> ModelConfig:
    """Columns on the command line add to the config's lists. Any other option replaces the config's."""
    given = {key: value for key, value in options.items() if value is not None}
    given |= {key: (*getattr(configured, key), *names) for key, names in lists.items() if names}
    try:
        return msgspec.structs.replace(configured, **given)
    except ValueError as error:
        raise InputError(str(error)) from None


def _add(config: Config, model: "Model", promote: bool, reason: str | None, as_json: bool) -> None:
    from monitor.cli.checks.memory import memory_advice
    from monitor.jobs.adopt import add_model
    from monitor.model.summary import summary
    from monitor.store.store import Store

    store, origin = Store(config.store), model.provenance
    reason = reason or f"{origin.origin} from {origin.source}"
    for advice in memory_advice(model, config):  # before a pin can reach the watchers
        log.warning("%s", advice)
    with ProgressBar() as progress:
        version = add_model(store, config, model, promote=promote, reason=reason, report=progress.job)
    facts = summary(replace(model, version=version), config.window, config.detect)
    facts["pinned"] = store.state().pin == version
    if as_json:
        print_json(facts)
    else:
        print(_describe(model, facts, config.window.rows))


def _describe(model: "Model", facts: dict[str, Any], window_rows: int) -> str:
    origin, version, blind = model.provenance, facts["version"], facts["blind_features"]
    lines = {
        "Rows": f"{origin.rows:,} from {origin.source}",
        "Features": f"{model.features.width:,}; {origin.scaling}",
        "Categories": ", ".join(name for name in model.features.categories if name not in model.features.optional),
        "Outputs": ", ".join(model.features.optional),
        "Components": f"{model.k:,}, with {model.explained_variance_ratio.sum():.1%} of the variance; {origin.choice}",
        "Detects": f"a rise in error of {facts['smallest_rise']:.0%} or more, in windows of {window_rows:,} rows",
        "Blind to": f"a 3 SD shift in {listed(blind)}: {_UNSEEN}" if blind else "",
    }
    head = (
        f"{version} is pinned." if facts["pinned"] else f"{version} is ready. Pin it with: driftmon promote {version}"
    )
    pairs = [*lines.items(), *(("Warning", warning) for warning in model.warnings)]
    body = [
        textwrap.fill(text, 110, initial_indent=f"  {key:<12}", subsequent_indent=" " * 14)
        for key, text in pairs
        if text
    ]
    return "\n".join([head, *body])
