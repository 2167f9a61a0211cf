"""The body of an artefact, key by key. Field names here are the stored keys; a change to any takes a new format.

The baseline states its own keys: see `detection.stored`.
"""

from typing import Any, Literal, Self

import msgspec

from monitor.arrays import Array, Mask
from monitor.config.model import Kernel, ModelConfig, Scale, Solver
from monitor.detection.baseline import Baseline
from monitor.model.model import Model, Provenance
from monitor.pca.kernel import KernelMap, PreImage
from monitor.pca.pca import Pca
from monitor.schema.features import Features


class _Features(msgspec.Struct):
    numbers: tuple[str, ...]
    vectors: tuple[tuple[str, int], ...]
    categories: tuple[str, ...]
    outputs: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    booleans: tuple[tuple[str, str, str], ...] = ()


class _Kernel(msgspec.Struct):
    landmarks: Array
    gamma: float
    basis: Array
    centre: Array


class _PreImage(msgspec.Struct):
    anchors: Array
    gamma: float
    weights: Array


class _Pca(msgspec.Struct):
    mean: Array
    scale: Array
    constant: Mask
    axes: Array
    eigenvalues: Array
    total_variance: float
    k: int
    kernel: _Kernel | None
    preimage: _PreImage | None


class _Recipe(msgspec.Struct):
    components: int | float | str
    scale: Scale
    solver: Solver
    whiten: bool
    robust: bool
    kernel: Kernel
    gamma: float | None
    landmarks: int
    seed: int
    columns: tuple[str, ...]
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    categories: tuple[str, ...]
    outputs: tuple[str, ...] = ()
    versioned_by: str | None = None
    segments: tuple[str, ...] = ()


class _Provenance(msgspec.Struct):
    origin: Literal["fit", "refit", "import"]
    source: str
    created: float
    rows: int
    stored_rows: int
    wild_rows: int
    parent: str | None
    ranges: dict[int, tuple[int, int]]
    solver: str
    scaling: str
    choice: str
    left_out: dict[str, str]


class Common(msgspec.Struct):
    """What every format holds. Each part is copied by keyword, so a renamed attribute fails here and loudly."""

    features: _Features
    pca: _Pca
    gain: Array
    recipe: _Recipe
    provenance: _Provenance
    warnings: tuple[str, ...]
    sample_scores: Array

    def fitted_pca(self) -> Pca:
        parts = msgspec.structs.asdict(self.pca)
        kernel, preimage = self.pca.kernel, self.pca.preimage
        parts["kernel"] = kernel and KernelMap(**msgspec.structs.asdict(kernel))
        parts["preimage"] = preimage and PreImage(**msgspec.structs.asdict(preimage))
        return Pca(**parts)

    def model(self, baseline: Baseline) -> Model:
        return Model(
            Features(**msgspec.structs.asdict(self.features)),
            self.fitted_pca(),
            self.gain,
            baseline,
            ModelConfig(**msgspec.structs.asdict(self.recipe)),
            Provenance(**msgspec.structs.asdict(self.provenance)),
            self.warnings,
            self.sample_scores,
        )


class Body(Common):
    baseline: Baseline

    @classmethod
    def of(cls, model: Model) -> Self:
        kernel, preimage = model.pca.kernel, model.pca.preimage
        mapped: dict[str, Any] = {
            "kernel": kernel and _Kernel(**vars(kernel)),
            "preimage": preimage and _PreImage(**vars(preimage)),
        }
        pca = _Pca(**vars(model.pca) | mapped)
        return cls(
            _Features(*(getattr(model.features, key) for key in _Features.__struct_fields__)),
            pca,
            model.gain,
            _Recipe(**msgspec.structs.asdict(model.recipe)),
            _Provenance(**msgspec.structs.asdict(model.provenance)),
            model.warnings,
            model.sample_scores,
            model.baseline,
        )

    def load(self) -> Model:
        return self.model(self.baseline)
