"""The Grafana dashboard. It pools replicas with the alerts' own expressions, so that the two agree."""

from deploy.generate.panels import SOURCE, chart, chosen, figure, heat_map, laid_out, named_state, sentences, shares
from deploy.generate.rules import Tree

# From the mildest to the worst.
_STATES = {
    "no model": ("red", "driftmon_state"),
    "warming": ("blue", "driftmon_model_info"),
    "healthy": ("green", 'driftmon_state{state!~"warming|stale"} == 1'),
    "shifted": ("yellow", "driftmon:moved"),
    "drifted": ("red", "driftmon:drifted"),
    "broken": ("purple", "driftmon:broken"),
    "stale": ("orange", "driftmon:stale"),
}
_STATE = " or ".join(f"group({expr}) * {code}" for code, (_, expr) in reversed(list(enumerate(_STATES.values()))))
_NAMES = {code: (name, colour) for code, (name, (colour, _)) in enumerate(_STATES.items())}


def _since(states: str, pick: str) -> str:
    return f'{pick}(driftmon_state_since_timestamp_seconds and on (instance) driftmon_state{{state=~"{states}"}} == 1)'


def _pooled(gauge: str, by: str = "") -> str:
    """The mean over the replicas that have the gauge, weighted by their traffic."""
    share = "on (instance) group_left () driftmon:replica_share"
    return f"sum by ({by}) ({gauge} * {share}) / sum by ({by}) (({gauge} * 0 + 1) * {share})"


def _rate(counter: str, by: str) -> str:
    return f"sum by ({by}) (rate({counter}[$__rate_interval]))"


def _answers() -> list[Tree]:
    trouble = "group(driftmon:broken or driftmon:drifted_version or driftmon:moved)"
    since = f"1000 * ({_since('shifted|drifted|broken', 'min')} and {trouble} or {_since('.+', 'max')})"
    blame = "driftmon_feature_contribution_ratio * on (instance) group_left () driftmon:replica_share"
    features = {
        "{{fault}}: {{feature}}": "topk(3, driftmon:fault_share) and on () driftmon:broken",
        "{{feature}}": f"sort_desc(topk(5, sum by (feature) ({blame})) and on () {trouble})",
    }
    doing = {
        "now: {{kind}}, {{phase}}": "group by (kind, phase) (driftmon_job_info)",
        "no job in hand": "group(driftmon_paused) unless group(driftmon_job_info)",
        "automatic refits are paused": "group(driftmon_paused == 1)",
        "last: {{kind}}, {{outcome}}": "group by (kind, outcome) (driftmon_last_job_info)",
        "model {{version}}": "group by (version) (driftmon_model_info)",
    }
    return [
        named_state("Is it drifting?", 5, _STATE, _NAMES, otherwise="no watcher"),
        figure("Since when?", 4, since, "dateTimeFromNow"),
        shares("Which features?", 8, features, otherwise="none to blame"),
        sentences("What is being done?", 7, doing),
    ]


def _decision() -> list[Tree]:
    holding = 'driftmon_job_info{phase="holding"}'
    held = f"driftmon_job_candidate_info and on (instance) {holding}"
    unaccepted = "driftmon_pin_info and on (instance) driftmon_pin_unaccepted == 1"
    versions = {
        "{{version}} is about to be pinned: driftmon promote {{version}}, or driftmon pause": held,
        "{{version}} is pinned and not accepted: driftmon promote {{version}}, or driftmon rollback": unaccepted,
        "{{version}} awaits approval: driftmon promote {{version}}, or driftmon cancel": "driftmon_candidate_info",
    }
    waiting = {legend: f"group by (version) ({expr})" for legend, expr in versions.items()}
    waiting["nothing"] = f"group(driftmon_paused) unless group({' or '.join(versions.values())})"
    left = f"clamp_min(min(driftmon_job_promote_timestamp_seconds and on (instance) {holding}) - time(), 0)"
    return [
        sentences("What awaits a decision?", 16, waiting),
        figure("Time until the pin moves", 4, left, "s"),
        figure("Error over the anchor's limit", 4, "driftmon:anchor_ratio", "short"),
    ]


def _error() -> list[Tree]:
    lines = {"error": "value", "baseline": "baseline", "limit": "limit"}
    error = {line: _pooled(f'driftmon_window_{name}{{signal="error"}}') for line, name in lines.items()}
    ratios = {
        "{{signal}}": "driftmon:pooled_value / driftmon:pooled_limit",
        "error against the anchor": "driftmon:anchor_ratio",
        "limit": "vector(1)",
    }
    return [chart("Reconstruction error", 14, error), chart("Each signal over its limit", 10, ratios)]


def _features() -> list[Tree]:
    shift, spread = "driftmon_feature_shift", "driftmon_feature_spread_ratio"
    mean, squares = _pooled(shift, "feature"), _pooled(f"({spread} ^ 2 + {shift} ^ 2)", "feature")
    missing = _pooled("driftmon_feature_missing_ratio", "feature")
    return [
        chart("Shift of each feature, in standard deviations", 10, {"{{feature}}": mean}),
        chart(
            "Spread of each feature, over that in training",
            8,
            {"{{feature}}": f"sqrt(clamp_min({squares} - ({mean}) ^ 2, 0))"},
        ),
        chart("Rows that lack a feature", 6, {"{{feature}}": missing}, "percentunit"),
    ]


def _detail() -> list[Tree]:
    segments = _pooled("(driftmon_category_share_ratio - driftmon_category_baseline_ratio)", "feature, value")
    changes = {"{{feature}} {{test}}": "driftmon:largest_changes"}
    return [
        chart(
            "Categories: share of rows, less that in training", 8, {"{{feature}} = {{value}}": segments}, "percentunit"
        ),
        shares("Largest changes: share of rows", 8, changes, otherwise="none"),
        heat_map("Error of single rows", 8, _rate("driftmon_reconstruction_error_bucket", "le")),
    ]


def _segments() -> list[Tree]:
    scores = {"{{column}} = {{value}}": "max by (column, value) (driftmon_segment_score)"}
    unlisted = {
        "segments over their limit, and not listed": "sum(driftmon_segments_left_out)",
        "rows in segments that are not tracked": "sum(driftmon_segment_untracked_rows)",
    }
    return [chart("Segments over their limit: z-score", 16, scores), chart("Segments not shown", 8, unlisted)]


def _quality() -> list[Tree]:
    invalid = {"{{reason}}": _rate("driftmon_invalid_rows_total", "reason") + " > 0"}
    missing = {"{{feature}}": f"topk(10, {_rate('driftmon_missing_values_total', 'feature')})"}
    replicas = {"{{state}}": "sum by (state) (driftmon_state) > 0"}
    partitions = {"assigned": "sum(driftmon_source_partitions)", "offline": "sum(driftmon_source_partitions_offline)"}
    return [
        chart("Invalid rows a second", 6, invalid),
        chart("Missing values a second", 6, missing),
        chart("Replicas in each state", 6, replicas),
        chart("Partitions", 6, partitions),
    ]


def _jobs() -> list[Tree]:
    # A step that cannot measure its progress shows as 0, so that the job is still seen.
    known = "driftmon_job_progress_ratio * on (instance) group_right () driftmon_job_info"
    progress = f"max by (kind, phase) ({known} or 0 * driftmon_job_info)"
    rows = {
        "{{target}}": "max by (target) (driftmon_projection_rows)",
        "{{target}}, rejected": "max by (target) (driftmon_projection_rejected_rows)",
    }
    age = {"{{target}}": "time() - max by (target) (driftmon_projection_current_timestamp_seconds)"}
    recall = {
        "{{target}}, recent {{sample}}": "min by (target, sample) (driftmon_projection_recall_ratio)",
        "{{target}}, {{sample}}: baseline": "max by (target, sample) (driftmon_projection_recall_baseline_ratio)",
    }
    return [
        chart("Progress of the job's step", 6, {"{{kind}}, {{phase}}": progress}, "percentunit"),
        chart("Projected rows", 6, rows),
        chart("How stale projections may be", 6, age, "s"),
        chart("Recall@10 of the projections", 6, recall),
    ]


def _load() -> list[Tree]:
    return [
        chart("Rows a second", 6, {"{{outcome}}": _rate("driftmon_rows_total", "outcome")}),
        chart("Lag in rows", 6, {"{{instance}}": "driftmon_source_lag_rows"}),
        chart("Watcher CPU cores", 6, {"{{instance}}": _rate("process_cpu_seconds_total", "instance")}),
        chart("Watcher memory", 6, {"{{instance}}": "process_resident_memory_bytes"}, "bytes"),
    ]


def _variable(label: str, series: str) -> Tree:
    query = f"label_values({series}, {label})"
    return {"type": "query", "name": label, "datasource": SOURCE, "query": query, "refresh": 2, "sort": 1}


def dashboard() -> Tree:
    versions = "group by (version) (driftmon_pin_info)"
    marks = {
        "name": "Version changes",
        "datasource": SOURCE,
        "enable": True,
        "iconColor": "blue",
        "expr": chosen(f"{versions} unless group by (version) (driftmon_pin_info offset $__interval)"),
        "step": "15s",
        "titleFormat": "{{version}} pinned",
    }
    variables = [
        {"type": "datasource", "name": "datasource", "query": "prometheus"},
        _variable("monitor", "driftmon_state"),
        # Outside Kubernetes this is empty, which matches series that have no such label.
        _variable("namespace", 'driftmon_state{monitor="$monitor"}'),
    ]
    return {
        "uid": "driftmon",
        "title": "driftmon",
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": "now-3h", "to": "now"},
        "templating": {"list": variables},
        "annotations": {"list": [marks]},
        "panels": laid_out(
            [_answers(), _decision(), _error(), _features(), _detail(), _segments(), _quality(), _jobs(), _load()]
        ),
    }
