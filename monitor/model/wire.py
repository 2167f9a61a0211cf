"""The body of an artefact, key by key. Field names here are the stored keys; a change to any takes a new format.

The baseline states its own keys: see `detection.stored`.
"""

from dataclasses import replace
from typing import Any, Literal, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from monitor.arrays import Array, Mask
from monitor.config.model import Kernel, ModelConfig, Scale, Solver
from monitor.detection.baseline import Baseline
from monitor.model.model import Model, Provenance
from monitor.pca.kernel import KernelMap, PreImage
from monitor.pca.pca import NO_BAND, Pca
from monitor.schema.features import Features


class StoredArray(msgspec.Struct):
    """Plain values in C order. No dtype here can hold an object."""

    dtype: Literal["<f8", "<f4", "<i8", "<i4", "|b1"]
    shape: tuple[int, ...]
    data: memoryview

    def __post_init__(self) -> None:
        self.view()  # so that data of another size than the shape fails as the body is decoded

    @classmethod
    def of(cls, array: NDArray[Any]) -> Self:
        plain = array.astype(array.dtype.newbyteorder("<"), copy=False).ravel()
        return msgspec.convert({"dtype": plain.dtype.str, "shape": array.shape, "data": plain.view("B").data}, cls)

    def view(self) -> NDArray[Any]:
        return np.frombuffer(self.data, self.dtype).reshape(self.shape)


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


class _Pca(msgspec.Struct, omit_defaults=True, kw_only=True):
    padding: str = ""  # aligns a wide model's axes
    mean: Array
    scale: Array
    constant: Mask
    axes: StoredArray
    eigenvalues: Array
    total_variance: float
    k: int
    kernel: _Kernel | None
    preimage: _PreImage | None
    omitted: tuple[int, int] = NO_BAND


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
        """A `roundable` one's axes are a view of the file."""
        parts: dict[str, Any] = msgspec.structs.asdict(self.pca) | {"axes": self.pca.axes.view()}
        del parts["padding"]
        kernel, preimage = self.pca.kernel, self.pca.preimage
        parts["kernel"] = kernel and KernelMap(**msgspec.structs.asdict(kernel))
        parts["preimage"] = preimage and PreImage(**msgspec.structs.asdict(preimage))
        pca = Pca(**parts)
        return pca if pca.roundable else replace(pca, axes=pca.axes.copy())

    def model(self, baseline: Baseline) -> Model:
        return Model(
            Features(**msgspec.structs.asdict(self.features)),
            self.fitted_pca().compact(baseline.whitening.band),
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
        compact = model.pca.compact(model.baseline.whitening.band)
        kernel, preimage = compact.kernel, compact.preimage
        mapped: dict[str, Any] = {
            "axes": StoredArray.of(compact.axes),
            "kernel": kernel and _Kernel(**vars(kernel)),
            "preimage": preimage and _PreImage(**vars(preimage)),
        }
        pca = _Pca(**vars(compact) | mapped)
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
