"""The pain paper's preprocessing, which each site fits to its own patients. It is not private."""

import dataclasses
import warnings
from collections.abc import Callable, Iterable

import numpy as np

from tff_health.config import Settings
from tff_health.data.encoding import Encoding
from tff_health.data.patients import Patients
from tff_health.data.statistics import Survey
from tff_health.data.tables.schema import Feature

Inputs = tuple[np.ndarray, ...]


def uses_exact_data(settings: Settings) -> bool:
    return settings.imputation == "mice" or settings.scaling == "local"


class Preprocessing:
    """`encoding`, after local MICE or with local z-scores where the settings ask for them."""

    def __init__(self, encoding: Encoding, settings: Settings, training: Iterable[Patients]) -> None:
        self._encoding, self._settings = encoding, settings
        self._fitted: dict[int, Callable[[Patients], Inputs]] = {}
        if uses_exact_data(settings):
            self._fitted = {
                site: self._fit(patients[patients.sites == site])
                for patients in training
                for site in np.unique(patients.sites)
            }

    def inputs(self, patients: Patients) -> Inputs:
        inputs = self._encoding.inputs(patients)
        if not uses_exact_data(self._settings):
            return inputs
        for site in np.unique(patients.sites):
            rows = patients.sites == site
            # A site that took no part in training has only these rows to fit to.
            transform = self._fitted.get(site) or self._fit(patients[rows])
            for whole, part in zip(inputs, transform(patients[rows]), strict=True):
                whole[rows] = part
        return inputs

    def _fit(self, patients: Patients) -> Callable[[Patients], Inputs]:
        encoding, columns = self._encoding, self._encoding.columns
        if self._settings.scaling == "local":
            encoding = _local_z_scores(encoding, patients)
        if self._settings.imputation != "mice":
            return encoding.inputs
        fill_static = _mice(patients.static, columns.static.features)
        fill_visits = _mice(patients.visits, columns.per_visit.features)
        return lambda some: encoding.inputs(
            dataclasses.replace(some, static=fill_static(some.static), visits=fill_visits(some.visits))
        )


def _local_z_scores(encoding: Encoding, patients: Patients) -> Encoding:
    """`encoding`, with these patients' own means and spreads. Categories stay as they are."""
    layout, scalings = encoding.columns.layout, dict(encoding.scalings)
    for name, scaling in Survey(layout).exact(patients).encoding(missing_flags=True).scalings.items():
        if layout.features[name].range:
            scalings[name] = scaling._replace(flag_gain=scalings[name].flag_gain)
    return dataclasses.replace(encoding, scalings=scalings)


def _mice(values: np.ndarray, features: list[Feature]) -> Callable[[np.ndarray], np.ndarray]:
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    numbers = [at for at, each in enumerate(features) if each.range and not np.isnan(values[..., at]).all()]
    if not numbers:
        return lambda unchanged: unchanged
    rows = values[..., numbers].reshape(-1, len(numbers)).astype(np.float64)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Early stopping criterion")
        imputer = IterativeImputer(max_iter=5, random_state=0).fit(rows[~np.isnan(rows).all(1)])

    def fill(values: np.ndarray) -> np.ndarray:
        filled, part = values.copy(), values[..., numbers]
        imputed = imputer.transform(part.reshape(-1, len(numbers)).astype(np.float64))
        filled[..., numbers] = imputed.reshape(part.shape)
        return filled

    return fill
