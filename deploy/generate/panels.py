"""The kinds of Grafana panel that the dashboard uses."""

import re
from typing import Any

from deploy.generate.rules import Tree, inline

SOURCE = {"type": "prometheus", "uid": "${datasource}"}


def chosen(expr: str) -> str:
    """The query, confined to the monitor that the viewer has chosen."""

    def confine(match: re.Match[str]) -> str:
        own = f", {match[2]}" if match[2] else ""
        return f'{match[1]}{{namespace="$namespace", monitor="$monitor"{own}}}'

    return re.sub(r"\b((?:driftmon|process)_\w+)(?:\{([^}]*)\})?", confine, inline(expr))


def _panel(
    kind: str, title: str, width: int, queries: dict[str, str], field: Tree, options: Tree, **query: Any
) -> Tree:
    """`queries` maps each legend to its PromQL."""
    targets = [
        {"refId": chr(ord("A") + i), "datasource": SOURCE, "expr": chosen(expr), "legendFormat": legend, **query}
        for i, (legend, expr) in enumerate(queries.items())
    ]
    return {
        "type": kind,
        "title": title,
        "gridPos": {"w": width},
        "datasource": SOURCE,
        "targets": targets,
        "fieldConfig": {"defaults": field, "overrides": []},
        "options": options,
    }


_LAST = {"reduceOptions": {"calcs": ["lastNotNull"]}}
_PLAIN = {"color": {"mode": "fixed", "fixedColor": "text"}}


def named_state(title: str, width: int, expr: str, states: dict[int, tuple[str, str]], otherwise: str) -> Tree:
    names = {str(code): {"text": text, "color": colour} for code, (text, colour) in states.items()}
    field: Tree = {"mappings": [{"type": "value", "options": names}], "noValue": otherwise}
    field |= {"thresholds": {"mode": "absolute", "steps": [{"color": "red", "value": None}]}}
    return _panel("stat", title, width, {"state": expr}, field, _LAST | {"colorMode": "background"}, instant=True)


def figure(title: str, width: int, expr: str, unit: str) -> Tree:
    return _panel("stat", title, width, {title: expr}, _PLAIN | {"unit": unit}, _LAST, instant=True)


def sentences(title: str, width: int, queries: dict[str, str]) -> Tree:
    """Shows the legend of each query that has a result."""
    options = _LAST | {"textMode": "name", "orientation": "horizontal", "text": {"valueSize": 18}}
    return _panel("stat", title, width, queries, _PLAIN, options, instant=True)


def shares(title: str, width: int, queries: dict[str, str], otherwise: str) -> Tree:
    field = {"unit": "percentunit", "min": 0, "max": 1, "noValue": otherwise}
    field |= {"color": {"mode": "fixed", "fixedColor": "orange"}, "displayName": "${__series.name}"}
    options = _LAST | {"orientation": "horizontal", "displayMode": "basic"}
    return _panel("bargauge", title, width, queries, field, options, instant=True)


def chart(title: str, width: int, queries: dict[str, str], unit: str = "short") -> Tree:
    panel = _panel("timeseries", title, width, queries, {"unit": unit}, {"tooltip": {"mode": "multi"}})
    dashed = {"id": "custom.lineStyle", "value": {"fill": "dash", "dash": [10, 10]}}
    for name, colour in {"limit": "red", "baseline": "green"}.items():
        if name in queries:
            style = [dashed, {"id": "color", "value": {"mode": "fixed", "fixedColor": colour}}]
            panel["fieldConfig"]["overrides"].append(
                {"matcher": {"id": "byName", "options": name}, "properties": style}
            )
    return panel


def heat_map(title: str, width: int, expr: str) -> Tree:
    options = {"calculate": False, "color": {"mode": "scheme", "scheme": "Oranges"}, "filterValues": {"le": 1e-9}}
    return _panel("heatmap", title, width, {"{{le}}": expr}, {}, options, format="heatmap")


def laid_out(rows: list[list[Tree]], height: int = 8) -> list[Tree]:
    panels: list[Tree] = []
    for y, row in enumerate(rows):
        x = 0
        for panel in row:
            panels.append(
                panel | {"id": len(panels) + 1, "gridPos": panel["gridPos"] | {"h": height, "x": x, "y": y * height}}
            )
            x += panel["gridPos"]["w"]
    return panels
