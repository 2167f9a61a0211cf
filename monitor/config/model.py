"""The `model` section: the recipe that a fit follows, and that its refits repeat."""

import re
from typing import Annotated, Literal, NamedTuple

import msgspec

from monitor.config.values import Section

Scale = Literal["auto", "standard", "none"]
Solver = Literal["auto", "covariance", "full", "randomized", "arpack"]
Kernel = Literal["linear", "rbf"]

MAX_SEGMENT_COLUMNS = 4
RULES = "a count such as 12, a share of variance such as 0.95, auto, elbow, error:SHARE or recall:SHARE"


class Rule(NamedTuple):
    """A way to choose the number of components."""

    kind: str  # count, share, auto, elbow, error or recall
    value: float = 0

    @classmethod
    def parse(cls, components: float | str) -> "Rule":
        text = str(components).strip().lower()
        if text in ("auto", "elbow"):
            return cls(text)
        if re.fullmatch(r"\d{1,9}", text) and int(text):
            return cls("count", int(text))
        if match := re.fullmatch(r"(?:(error|recall) ?[:=] ?)?(\d*\.?\d+(?:e-\d+)?)(%?)", text):
            share = float(match[2]) / (100 if match[3] else 1)
            if 0 < share < 1:
                return cls(match[1] or "share", share)
        raise ValueError(f"`components` is {components!r}; expected {RULES}, where a share is above 0 and below 1")


class ModelConfig(Section, frozen=True):
    components: int | float | str = "auto"
    scale: Scale = "auto"
    solver: Solver = "auto"
    whiten: bool = False
    robust: bool = True
    kernel: Kernel = "linear"
    gamma: Annotated[float, msgspec.Meta(gt=0, le=1e300)] | None = None
    landmarks: Annotated[int, msgspec.Meta(ge=4, le=4096)] = 256
    seed: Annotated[int, msgspec.Meta(ge=0, le=2**32)] = 0
    columns: tuple[str, ...] = ()  # if given, no others are read
    include: tuple[str, ...] = ()  # kept, even if they look like identifiers or timestamps
    exclude: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()  # predictions and labels: watched, kept out of the PCA, and free to be absent
    versioned_by: str | None = None  # a column that names the version of the encoder or pipeline upstream
    segments: tuple[str, ...] = ()  # columns whose values are each judged on their own

    def __post_init__(self) -> None:
        Rule.parse(self.components)
        if self.gamma is not None and self.kernel == "linear":
            raise ValueError("`gamma` has no effect without `kernel: rbf`")
        if len(self.segments) > MAX_SEGMENT_COLUMNS:
            raise ValueError(f"`segments` has {len(self.segments)} columns, and the limit is {MAX_SEGMENT_COLUMNS}")
        for name in self.exclude:
            if name in self.wanted:
                raise ValueError(
                    f"{name!r} is in `exclude`, and also in `columns`, `include`, `categories`, `outputs`, "
                    "`versioned_by` or `segments`"
                )

    @property
    def rule(self) -> Rule:
        return Rule.parse(self.components)

    @property
    def texts(self) -> tuple[str, ...]:
        """The columns that are categories whatever they hold."""
        return self.categories + self.segments + ((self.versioned_by,) if self.versioned_by else ())

    @property
    def wanted(self) -> tuple[str, ...]:
        return self.columns + self.include + self.texts + self.outputs
