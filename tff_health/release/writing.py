"""Writes a folder with a model and all that `predict` needs. Only `release/` is covered by the guarantee."""

import contextlib
import dataclasses
import shutil
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from privacy import PrivacyError
from tff_health import storage
from tff_health.methods.method import COMPILING, Method
from tff_health.methods.result import TrialResult
from tff_health.release.cohort import write_cohort_table
from tff_health.release.loading import INPUTS_FORMAT, Release, input_names
from tff_health.release.model_card import model_card
from tff_health.release.statement import statement


def model_of(method: Method, result: TrialResult) -> Release:
    """With no statement, and so for whoever holds the data."""
    config, model = method.config, result.model(method)
    with COMPILING:
        tf.keras.backend.reset_uids()  # or the layers' names would count the other models of this run
        saved = model.to_keras()
    described = {
        "task": config.task,
        "options": method.task.released_options(config.options),
        "schema": config.schema_,
    }
    return Release(
        task=method.task, described=described, encoding=model.encoding, model=saved, labels=model.labels
    )


def release_of(method: Method, result: TrialResult, is_synthetic: bool = False) -> Release:
    plan = method.plan_for(result.statistics.patients)
    privacy, cohort = statement(method, plan), result.statistics.cohort_table()
    if privacy is None or not method.policy.may_release:
        raise PrivacyError(f"{method.name} has no guarantee to release a model under")
    card = model_card(method, method.network(plan).size, privacy, cohort, is_synthetic)
    return dataclasses.replace(model_of(method, result), privacy=privacy, cohort_table=cohort, card=card)


def write_release(folder: Path, method: Method, result: TrialResult, is_synthetic: bool = False) -> None:
    save(folder, release_of(method, result, is_synthetic))


def write_model(folder: Path, method: Method, result: TrialResult) -> None:
    """Preprocessing that each site fits for itself cannot be saved."""
    if not method.policy.uses_exact_data:
        save(folder, model_of(method, result))


def save(folder: Path, release: Release) -> None:
    """Replaces whatever `folder` holds."""
    inputs = {
        **release.described,
        "classes": release.task.layout.classes,
        "outcome": release.task.layout.outcome.to_json(),
        "inputs": input_names(release.encoding),
        "encoding": release.encoding.to_json(),
        "labels": release.labels._asdict(),
    }
    with _whole(folder) as partial:
        # Named, because on any thread but the first Keras would go by a setting that it has lost.
        release.model.save(partial / "model.keras", save_format="keras_v3")
        if release.cohort_table:
            write_cohort_table(partial, release.cohort_table)
        if release.privacy:
            storage.write_json(partial / "privacy.json", release.privacy)
        if release.adaptation:
            storage.write_json(partial / "personalized.json", release.adaptation)
        if release.card:
            storage.write_text(partial / "README.md", release.card)
        # Last, since nothing loads without it.
        storage.write_json(partial / "inputs.json", storage.plain(inputs), INPUTS_FORMAT)


@contextlib.contextmanager
def _whole(folder: Path) -> Iterator[Path]:
    """A folder to fill, which then takes the place of `folder` at once.

    An empty one is filled in place: it has its owner's permissions, and may be mounted or be worked in.
    """
    if folder.is_dir() and not any(folder.iterdir()):
        yield folder
        return
    partial = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir(parents=True)
    yield partial
    shutil.rmtree(folder, ignore_errors=True)
    partial.rename(folder)
