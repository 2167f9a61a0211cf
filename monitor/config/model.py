"""The `model` section: the recipe that a fit follows, and that its refits repeat."""

from typing import Literal

from monitor.config.values import Section


class ModelConfig(Section, frozen=True):
    components: int | float | str = "auto"
    scale: Literal["auto", "standard", "none"] = "auto"
