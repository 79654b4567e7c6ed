"""A model as its users hold it: fitted or loaded, to predict, to evaluate, to personalise and to save."""

import dataclasses
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from tff_health import report
from tff_health.config import Config
from tff_health.data.cohort import Cohort, NewPatients, load_cohort, load_new_patients, load_scored, with_data
from tff_health.data.splits import EVERYONE, Trial
from tff_health.data.tables.reading import as_data
from tff_health.errors import UserError
from tff_health.evaluation import schema
from tff_health.evaluation.results import results_of
from tff_health.evaluation.scoring import Scored
from tff_health.methods import registry
from tff_health.release import writing
from tff_health.release.loading import Release
from tff_health.report.run import EVALUATION
from tff_health.runs.run_folder import refuse_inside_release
from tff_health.runs.variants import as_config, method_for, roster_of

Table: TypeAlias = pd.DataFrame | str | Path


@dataclasses.dataclass(frozen=True, repr=False)
class Model:
    """Get one from `fit` or `load`. Each table is a DataFrame, or the path of a file or folder."""

    release: Release

    @property
    def privacy(self) -> dict[str, Any] | None:
        """The contents of privacy.json, or None where no guarantee covers the model."""
        return self.release.privacy

    @property
    def cohort(self) -> pd.DataFrame:
        """The noised description of the patients that it was trained on. Only a release has one."""
        return pd.DataFrame(self.release.cohort_table)

    @property
    def adaptation(self) -> dict[str, Any] | None:
        """What `personalize` chose."""
        return self.release.adaptation

    def predict(self, table: Table, *, threshold: float | None = None, explain: bool = False) -> pd.DataFrame:
        """A row for each patient, with the columns of `tff-health predict`.

        Args:
            table: The patients. It needs no site and no label.
            threshold: For two classes, the risk from which the second is `predicted`.
            explain: Adds each patient's main reasons.
        """
        new = load_new_patients(self.release.task, as_data(table))
        return predictions_for(self.release, new, threshold=threshold, explain=explain)

    def evaluate(self, table: Table, out: str | Path | None = None) -> dict[str, Any]:
        """The contents of results.json, for a labelled table. With `out`, that folder gets the report too."""
        folder = None if out is None else new_folder(Path(out))
        return evaluated(self.release, load_scored(self.release.task, as_data(table)), folder)

    def personalize(self, table: Table) -> "Model":
        """One site's own model, from its labelled patients. It is not private, and stays at that site."""
        from tff_health.release.personal import personalized

        return Model(personalized(self.release, load_scored(self.release.task, as_data(table)).patients))

    def save(self, folder: str | Path) -> None:
        """Into a new or empty folder, which `load` and the commands then take."""
        writing.save(new_folder(Path(folder)), self.release)

    def __repr__(self) -> str:
        guarantee = f"epsilon {self.privacy['epsilon']:.3g}" if self.privacy else "not private"
        return f"<Model of {len(self.release.task.layout.features)} features, {guarantee}>"


def fit(table: Table, config: Config | Mapping[str, Any] | str | Path) -> Model:
    """Trains one model on all the labelled patients, and writes nothing.

    It is of the method that a run would release, or else of the first that all sites share.

    Args:
        table: A DataFrame, or the path of a file or folder.
        config: What a config file would hold, its name, or the result of `load_config`.
    """
    from tff_health.runs.simulated_trial import run_trial

    config, frame = with_data(as_config(config), table)
    name, cohort = registry.featured(config), load_cohort(config, table=frame)
    everyone = config.model_copy(update={"test_fraction": 0, "protocol": "hold-out"})
    method = method_for(name, everyone, cohort.task, roster_of(everyone, cohort))
    method.policy.preflight(len(cohort.patients.roster), for_release=True)
    if method.policy.uses_exact_data:
        raise UserError(f"{name} fits MICE or z-scores at each site, which one model cannot keep")
    result = run_trial(Trial(name, EVERYONE, config.first_seed), method, cohort.patients)
    return Model((writing.release_of if method.policy.may_release else writing.model_of)(method, result))


def load(folder: str | Path, trust: Iterable[str] = ()) -> Model:
    """A release, a model under `models/` or a personalised one.

    Args:
        folder: Where it was saved.
        trust: Your own task or layers, as `package.module:Name`. No other code that it names is run.
    """
    return Model(Release.load(Path(folder).expanduser(), trusted=tuple(trust)))


def predictions_for(
    release: Release, new: NewPatients, *, threshold: float | None, explain: bool
) -> pd.DataFrame:
    if threshold is not None and not 0 < threshold < 1:
        raise UserError(f"a threshold is a risk between 0 and 1, not {threshold:g}")
    task, outcome = release.task, release.task.layout.outcome
    inputs = release.encoding.inputs(new.patients)
    predictions = release.predict(inputs)
    columns = outcome.columns(predictions, threshold) | task.extra_predictions(new.table)
    if explain:
        from tff_health.evaluation.explanation import main_reasons

        explained = outcome.explained(predictions)
        if threshold is not None:  # then the class that is predicted need not be the likeliest
            explained = pd.Index(task.layout.classes).get_indexer(columns["predicted"])
        columns |= main_reasons(release.predict, release.encoding, inputs, explained)
    frame = pd.DataFrame({name: np.asarray(values) for name, values in columns.items()})
    frame = frame.mask(pd.Series(new.lost), axis=0)
    frame.insert(0, task.schema.id or "row", new.patients.ids, allow_duplicates=True)
    return frame.assign(note=new.notes)


def evaluated(release: Release, cohort: Cohort, folder: Path | None) -> dict[str, Any]:
    patients, outcome, task = cohort.patients, cohort.task.layout.outcome, release.described["task"]
    predictions = release.predict(release.encoding.inputs(patients))
    privacy = dict(release.privacy or {})
    name = "personalized" if release.adaptation else privacy.get("method", "model")
    about = {"method": name, "epsilon": privacy.pop("epsilon", None), "privacy": privacy or None}
    scored = {name: Scored.once(outcome, patients.labels, predictions)}
    results = results_of(cohort, scored, about={name: about}, task=task, protocol=EVALUATION)
    if folder:
        from tff_health.report.findings import write_findings_of_model

        folder.mkdir(parents=True, exist_ok=True)
        write_findings_of_model(
            folder,
            task,
            cohort,
            predictions,
            predict=release.predict,
            encoding=release.encoding,
            cohort_table=release.cohort_table,
        )
        schema.write(folder / "results.json", results)
        report.write_report(folder)
    return results


def new_folder(folder: Path) -> Path:
    """Refuses a place where writing would lose a file, or put exact data into a release."""
    folder = folder.expanduser().resolve()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UserError(f"{folder} is in use, and is never overwritten: choose an empty or new folder")
    refuse_inside_release(folder)
    return folder
