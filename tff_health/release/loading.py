"""Loads a saved model, and runs no code that its folder names."""

import contextlib
import dataclasses
import functools
import json
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydantic
import tensorflow as tf

from privacy.accounting import Accountant
from tff_health import plugins, storage
from tff_health.data.cohort_table import Row
from tff_health.data.encoding import Columns, Encoding
from tff_health.data.task import Task
from tff_health.errors import UserError
from tff_health.outcomes import LabelTotals
from tff_health.release.cohort import read_cohort_table

INPUTS_FORMAT = 2
_BATCH = 2048

# Stock layers that run code, or read a file that the model names.
_UNSAFE = ("Lambda", "IntegerLookup", "StringLookup", "TextVectorization")


class _Statement(pydantic.BaseModel, strict=True, allow_inf_nan=False):
    """The keys of privacy.json that a report or a further run relies on."""

    epsilon: pydantic.NonNegativeFloat
    delta: pydantic.NonNegativeFloat
    accountant: Accountant
    method: str
    unit: str
    trusts: str
    events: list[dict[str, Any]]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Release:
    """All that a model's folder holds. Only with `privacy` may it be shared."""

    task: Task
    described: dict[str, Any]  # the task's name, options and schema, as the config gave them
    encoding: Encoding
    model: tf.keras.Model  # for classes, it gives probabilities
    labels: LabelTotals  # that its logits are relative to
    privacy: dict[str, Any] | None = None
    cohort_table: list[Row] = dataclasses.field(default_factory=list)
    adaptation: dict[str, Any] | None = None  # of a site's own model
    card: str | None = None

    @classmethod
    def load(cls, folder: Path, *, trusted: tuple[str, ...] = ()) -> "Release":
        """Runs no code that the folder names, other than the `package.module:Name`s in `trusted`."""
        if not (folder / "inputs.json").is_file() or not (folder / "model.keras").is_file():
            hint = f" Did you mean {folder / 'release'}?" if (folder / "release").is_dir() else ""
            raise UserError(f"{folder} is not a release: it needs model.keras and inputs.json.{hint}")
        task, described, encoding, labels = _load_inputs(folder / "inputs.json", trusted)
        own = {each.__name__: each for each in (plugins.find("layer", name, {}) for name in trusted)}
        model, shape = _load_model(folder / "model.keras", own), encoding.shape
        takes = [[shape.static.width], [shape.visits, shape.per_visit.width]][: 2 if shape.visits else 1]
        if [each.shape[1:] for each in (*model.inputs, *model.outputs)] != [*takes, [shape.classes]]:
            raise UserError(f"model.keras and inputs.json in {folder} are not of the same model")
        privacy, adaptation = (
            storage.read_json(path) if path.is_file() else None
            for path in (folder / "privacy.json", folder / "personalized.json")
        )
        with _reading(folder / "privacy.json"):
            if privacy is not None:
                _Statement.model_validate(privacy)
        with _reading(folder / "cohort.json"):
            cohort_table = read_cohort_table(folder)
        card = folder / "README.md"
        return cls(
            task=task,
            described=described,
            encoding=encoding,
            model=model,
            labels=labels,
            privacy=None if adaptation else privacy,
            cohort_table=cohort_table,
            adaptation=adaptation,
            card=card.read_text(encoding="utf-8", errors="replace") if card.is_file() else None,
        )

    def predict(self, inputs: Sequence[np.ndarray]) -> np.ndarray:
        outputs = [
            _compiled(self.model)([each[start : start + _BATCH] for each in inputs]).numpy()
            for start in range(0, len(inputs[0]), _BATCH)
        ]
        outcome = self.task.layout.outcome
        return outcome.predictions(np.concatenate([np.zeros((0, outcome.outputs), np.float32), *outputs]))


def input_names(encoding: Encoding) -> dict[str, list[str | None]]:
    shape = encoding.shape
    return {
        "static": list(shape.static.sources),
        "visits": list(shape.per_visit.sources) if shape.visits else [],
    }


@functools.lru_cache(maxsize=8)  # kept apart from a `Release`, which could otherwise not be pickled
def _compiled(model: tf.keras.Model) -> Any:
    call = functools.partial(model, training=False)
    if any(isinstance(layer, tf.keras.layers.RNN) for layer in model.layers):
        return call  # tracing it would take longer than running it does, on all but the largest tables
    return tf.function(call, input_signature=[[tf.TensorSpec(each.shape) for each in model.inputs]])


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (AttributeError, LookupError, TypeError, ValueError, EOFError, zipfile.BadZipFile, zlib.error):
        raise UserError(f"{path} is damaged") from None


def _load_inputs(path: Path, trusted: tuple[str, ...]) -> tuple[Task, dict[str, Any], Encoding, LabelTotals]:
    saved = storage.read_json(path, [_with_even_classes])
    with _reading(path):
        name = saved["task"]
        if name not in (*plugins.TASKS, *trusted):
            raise UserError(
                f"this model needs the task '{name}'. If you trust that code, name it with --trust."
            )
        task = plugins.find("task", name, plugins.TASKS)(saved["options"], saved["schema"])
        encoding = Encoding.from_json(Columns(task.layout), saved["encoding"])
        if (input_names(encoding), list(task.layout.classes)) != (saved["inputs"], saved["classes"]):
            raise UserError(f"the task '{name}' has other features or classes than {path} was trained on")
        outcome = task.layout.outcome.to_json()
        if saved.get("outcome", outcome) != outcome:  # format 1 has only its classes
            raise UserError(f"the task '{name}' has another outcome than {path} was trained on")
        labels = LabelTotals(**saved["labels"] | {"totals": np.array(saved["labels"]["totals"], float)})
    return task, {key: saved[key] for key in ("task", "options", "schema")}, encoding, labels


def _with_even_classes(format_1: dict[str, Any]) -> dict[str, Any]:
    """Its logits had no offset."""
    classes = len(format_1.get("classes") or ())
    return format_1 | {"labels": {"totals": [1.0] * classes, "stddev": 0.0, "patients": classes}}


def _load_model(path: Path, own: dict[str, Any]) -> tf.keras.Model:
    # Keras 2.14's safe mode still imports and calls whatever a config names, so the names are checked first.
    with _reading(path):
        with zipfile.ZipFile(path) as archive:
            if sorted(archive.namelist()) != ["config.json", "metadata.json", "model.weights.h5"]:
                raise UserError(f"{path} holds more than a model's layers and weights")
            json.loads(archive.read("config.json"), object_hook=lambda part: _plain_layer(path, part, own))
        return tf.keras.models.load_model(path, custom_objects=own, compile=False, safe_mode=True)


def _plain_layer(path: Path, part: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    name, module = part.get("class_name"), part.get("module")
    if name is None and module is None:
        return part
    if name in own and module in (None, own[name].__module__):
        return part
    kinds = {
        "keras.layers": tf.keras.layers,
        "keras.initializers": tf.keras.initializers,
        "keras.regularizers": tf.keras.regularizers,
        "keras.constraints": tf.keras.constraints,
    }
    is_stock = isinstance(getattr(kinds.get(str(module)), str(name), None), type) and name not in _UNSAFE
    is_container = (module, name) in (
        ("keras.src.engine.functional", "Functional"),
        ("keras", "Sequential"),
        (None, "__tuple__"),
    )
    if not (is_stock or is_container) or part.get("registered_name") not in (None, name):
        raise UserError(f"{path} needs the code '{module}:{name}'. If you trust it, name it with --trust.")
    return part
