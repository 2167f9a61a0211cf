import re

from tests.services.tools import ROOT

RUNBOOK = ROOT / "docs" / "runbook.md"


def shell_lines():
    return "".join(re.findall(r"^```sh\n(.*?)^```", RUNBOOK.read_text(), re.M | re.S)).splitlines()
