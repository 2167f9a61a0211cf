import re
from pathlib import Path

import msgspec
from numpy.testing import assert_allclose

from monitor.config.model import ModelConfig
from monitor.model.artefact import dumps
from monitor.model.fit import fit
from tests.support.factors import factor_rows, named

DOCS = Path(__file__).parents[2] / "docs"


def run_examples(page):
    scope = {}
    for code in re.findall(r"```python\n(.*?)```", (DOCS / page).read_text(), re.DOTALL):
        exec(code, scope)
    return scope


def test_the_examples_of_fitting_run():
    assert run_examples("models.md")["model"].provenance.origin == "import"


def test_the_recipe_the_python_options_and_the_page_agree():
    defaults = msgspec.structs.asdict(ModelConfig())
    assert fit.__kwdefaults__ == defaults
    assert [key for key in defaults if f"`{key}`" not in (DOCS / "models.md").read_text()] == []


def test_the_file_can_be_read_as_documented():
    rows = factor_rows(200)
    model = fit(named(rows), components=3, whiten=True)
    data = dumps(model)
    assert_allclose(run_examples("artefact.md")["project"](data, rows), model.transform(rows))
    body, page = msgspec.msgpack.decode(data[12:-32]), (DOCS / "artefact.md").read_text()
    assert [key for key in [*body, *body["pca"], *body["provenance"]] if f"`{key}`" not in page] == []
