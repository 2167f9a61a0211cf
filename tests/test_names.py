"""No public name means two things."""

import ast
from collections import defaultdict

from tests.services.tools import ROOT


def defined(path):
    for node in ast.parse(path.read_text()).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            yield node.name
        elif isinstance(node, ast.Assign):
            yield from (target.id for target in node.targets if isinstance(target, ast.Name))


def test_each_public_name_is_defined_once():
    places = defaultdict(list)
    for path in (ROOT / "monitor").rglob("*.py"):
        for name in set(defined(path)):
            places[name].append(path.relative_to(ROOT))
    assert len(places) > 500
    assert {name: at for name, at in places.items() if len(at) > 1 and name != "log" and name[0] != "_"} == {}
