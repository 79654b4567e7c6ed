"""From patients in their own units to a model's inputs, one patient at a time."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tff_health.arrays import aligned_empty
from tff_health.data import format_1
from tff_health.data.patients import Layout, Patients
from tff_health.data.tables.schema import Feature
from tff_health.data.windows import is_short_scale

MOST_DEVIATIONS = 6.0
_CHUNK = 4096


class Block(NamedTuple):
    """The inputs that come from the static features, or from one visit."""

    sources: tuple[str | None, ...]  # each input's feature; None for the flag that a visit took place
    continuous: tuple[int, ...]  # the inputs that are z-scores of a fine scale

    @property
    def width(self) -> int:
        return len(self.sources)


class Shape(NamedTuple):
    """What a model has to take and give. All of it is public."""

    static: Block
    per_visit: Block
    visits: int
    classes: int  # the number of logits


class _Group:
    """The static or the per-visit features. Numbers and two-way categories are `scaled`."""

    def __init__(self, features: Mapping[str, Feature]) -> None:
        self.names, self.features = list(features), list(features.values())
        self.scaled = [at for at, each in enumerate(self.features) if len(each.categories or ()) <= 2]
        self.one_hot = [
            (at, len(each.categories or ())) for at, each in enumerate(self.features) if at not in self.scaled
        ]
        scaled = [self.features[at] for at in self.scaled]
        self.may_be_missing = np.flatnonzero([not each.required for each in scaled])
        self.continuous = tuple(at for at, each in enumerate(scaled) if not is_short_scale(each))

    def block(self, *, flags: bool, visit: bool) -> Block:
        positions = [*self.scaled, *(self.scaled[at] for at in self.may_be_missing if flags)]
        positions += [at for at, count in self.one_hot for _ in range(count)]
        sources = tuple(self.names[at] for at in positions)
        return Block((*sources, None) if visit else sources, self.continuous)


class Columns:
    """The public part of an encoding: which inputs there are."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout
        self.static, self.per_visit = _Group(layout.static), _Group(layout.per_visit)
        groups = self.static, self.per_visit
        self.scaled = [group.names[at] for group in groups for at in group.scaled]
        self.one_hot = [group.names[at] for group in groups for at, _ in group.one_hot]

    def shape(self, *, missing_flags: bool) -> Shape:
        static = self.static.block(flags=missing_flags, visit=False)
        per_visit = self.per_visit.block(flags=missing_flags, visit=True)
        return Shape(static, per_visit, self.layout.visits, self.layout.outcome.outputs)


class Scaling(NamedTuple):
    """How a number, or a category of two, becomes a z-score and a flag that says whether it is missing."""

    centre: float
    unit: float
    mean: float  # of (value - centre) / unit or, if `logarithmic`, of its inverse hyperbolic sine
    deviation: float  # of the same
    missing_rate: float
    logarithmic: bool = False
    lowest: float = -MOST_DEVIATIONS
    highest: float = MOST_DEVIATIONS
    gain: float = 1.0  # on the z-score
    flag_gain: float = 1.0


class OneHot(NamedTuple):
    """How one of three or more categories becomes an input for each."""

    centre: list[float]
    gains: list[float]  # for each category, and then for a missing value

    @property
    def rows(self) -> np.ndarray:
        """The inputs for each category, and then for a missing value."""
        indicators = np.eye(len(self.gains), len(self.centre))
        return ((indicators - self.centre) * np.array(self.gains)[:, None]).astype(np.float32)

    @property
    def mean(self) -> np.ndarray:
        """Zeros if it is centred. If not, the shares are unknown and taken to be equal."""
        return np.zeros(len(self.centre)) if any(self.centre) else self.rows[:-1].mean(0)


class _Encoder:
    """Encodes the static or the per-visit features."""

    def __init__(self, group: _Group, encoding: "Encoding") -> None:
        self._group, self._flags = group, encoding.missing_flags
        scalings = np.array([encoding.scalings[group.names[at]] for at in group.scaled], np.float32)
        self._scaling: Any = Scaling(*scalings.reshape(-1, len(Scaling._fields)).T.copy())
        self._logarithmic = np.flatnonzero(self._scaling.logarithmic)
        self._one_hots = {at: encoding.one_hots[group.names[at]] for at, _ in group.one_hot}
        self._rows = {at: one_hot.rows for at, one_hot in self._one_hots.items()}

    def parts(self, values: np.ndarray) -> list[np.ndarray]:
        group, scaling = self._group, self._scaling
        scores = ((values[..., group.scaled] if group.one_hot else values) - scaling.centre) / scaling.unit
        scores[..., self._logarithmic] = np.arcsinh(scores[..., self._logarithmic])
        scores -= scaling.mean
        scores /= scaling.deviation
        missing = np.isnan(scores)
        if scores.ndim == 3:  # each visit fills the blanks of the next
            for visit in range(1, scores.shape[1]):
                np.copyto(scores[:, visit], scores[:, visit - 1], where=missing[:, visit])
        np.copyto(scores, 0, where=np.isnan(scores))
        parts = [scores.clip(scaling.lowest, scaling.highest) * scaling.gain]
        if self._flags:
            parts.append(((missing - scaling.missing_rate) * scaling.flag_gain)[..., group.may_be_missing])
        # fmin passes over a NaN, so a missing value takes the last row.
        return parts + [
            rows[np.fmin(values[..., at], len(rows) - 1).astype(int)] for at, rows in self._rows.items()
        ]

    def mean(self) -> np.ndarray:
        centred = np.zeros(len(self._group.scaled) + (len(self._group.may_be_missing) if self._flags else 0))
        return np.concatenate([centred, *(each.mean for each in self._one_hots.values())], dtype=np.float32)


@dataclasses.dataclass(frozen=True)
class Encoding:
    """Z-scores, flags for missing values, and one-hots.

    A missing value becomes the patient's last earlier one, or else the mean.
    """

    columns: Columns
    missing_flags: bool
    scalings: Mapping[str, Scaling]
    one_hots: Mapping[str, OneHot]

    @property
    def shape(self) -> Shape:
        return self.columns.shape(missing_flags=self.missing_flags)

    def inputs(self, patients: Patients) -> tuple[np.ndarray, ...]:
        """[patients, inputs] and, with visits, [patients, visits, inputs], where an absent visit is zeros."""
        shape = self.shape
        static = aligned_empty((len(patients), shape.static.width), np.float32)
        visits = aligned_empty((len(patients), shape.visits, shape.per_visit.width), np.float32)
        for rows in chunks(len(patients)):
            np.concatenate(self._static.parts(patients.static[rows]), -1, out=static[rows])
            if shape.visits:
                attended = (np.arange(shape.visits) < patients.visit_counts[rows, None])[..., None]
                parts = self._per_visit.parts(patients.visits[rows])
                visits[rows] = np.where(attended, np.concatenate([*parts, attended], -1), 0)
        return (static, visits) if shape.visits else (static,)

    def mean_patient(self) -> tuple[np.ndarray, ...]:
        """`inputs` of one patient who has the mean of each, and came to every visit."""
        static, visit = self._static.mean()[None], np.append(self._per_visit.mean(), np.float32(1))
        return (static, np.tile(visit, (1, self.shape.visits, 1))) if self.shape.visits else (static,)

    def to_json(self) -> dict[str, Any]:
        return {
            "format": 2,
            "missing_flags": self.missing_flags,
            "scalings": {name: each._asdict() for name, each in self.scalings.items()},
            "one_hots": {name: each._asdict() for name, each in self.one_hots.items()},
        }

    @classmethod
    def from_json(cls, columns: Columns, saved: Mapping[str, Any]) -> "Encoding":
        if "format" not in saved:
            saved = format_1.upgraded_encoding(columns.layout, saved)
        scalings = {name: Scaling(**saved["scalings"][name]) for name in columns.scaled}
        one_hots = {name: OneHot(**saved["one_hots"][name]) for name in columns.one_hot}
        return cls(columns, saved["missing_flags"], scalings, one_hots)

    @functools.cached_property
    def _static(self) -> _Encoder:
        return _Encoder(self.columns.static, self)

    @functools.cached_property
    def _per_visit(self) -> _Encoder:
        return _Encoder(self.columns.per_visit, self)


def chunks(count: int) -> Iterator[slice]:
    return (slice(start, start + _CHUNK) for start in range(0, count, _CHUNK))
