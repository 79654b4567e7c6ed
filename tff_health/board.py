"""TensorBoard's event files."""

import json
import secrets
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

_TAGS = {
    "accuracy": "validation/accuracy",
    "weighted_f1": "validation/weighted_f1",
    "loss": "validation/loss",
    "epsilon": "privacy/epsilon",
    "clip": "privacy/clip",
    "clipped_share": "privacy/share_of_patients_clipped",
    "update_norm": "training/update_norm",
    "seconds": "training/round_seconds",
    "bytes_up": "communication/bytes_from_sites",
    "bytes_down": "communication/bytes_to_sites",
}


class Board:
    """One TensorBoard run. With `nominal`, its epsilon is marked as no guarantee."""

    def __init__(self, folder: Path, *, nominal: bool = False) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._writer = tf.io.TFRecordWriter(
            str(folder / f"events.out.tfevents.{int(time.time())}.{secrets.token_hex(4)}")
        )
        self._tags = _TAGS | ({"epsilon": "privacy/nominal_epsilon"} if nominal else {})

    def round(self, record: Mapping[str, float]) -> None:
        summary = tf.compat.v1.Summary()
        for key, value in record.items():
            if key != "round":
                summary.value.add(tag=self._tags.get(key, key), simple_value=value)
        self.write(summary, step=int(record["round"]))

    def image(self, tag: str, png: bytes) -> None:
        summary = tf.compat.v1.Summary()
        summary.value.add(tag=tag).image.encoded_image_string = png
        self.write(summary)

    def text(self, tag: str, text: str) -> None:
        """TensorBoard reads Markdown, in which indented text stays as it is."""
        summary = tf.compat.v1.Summary()
        block = "\n".join(f"    {line}" for line in text.splitlines())
        summary.value.add(
            tag=tag, tensor=tf.make_tensor_proto(block)
        ).metadata.plugin_data.plugin_name = "text"
        self.write(summary)

    def write(self, summary: tf.compat.v1.Summary, step: int = 0) -> None:
        self._writer.write(
            tf.compat.v1.Event(wall_time=time.time(), step=step, summary=summary).SerializeToString()
        )
        self._writer.flush()


def write_hparams(folder: Path, hparams: Mapping[str, Any], metrics: Mapping[str, float | None]) -> None:
    """Makes the TensorBoard run `folder` a row of the HParams table. A metric that is None is left out."""
    from tensorboard.plugins.hparams.summary_v2 import hparams_pb

    shown = {
        key: value if isinstance(value, str | int | float) else json.dumps(value)
        for key, value in hparams.items()
    }
    # TensorBoard averages the rows that share an id.
    row = hparams_pb(shown, trial_id=str(folder))
    summary = tf.compat.v1.Summary.FromString(row.SerializeToString())
    for name, value in metrics.items():
        if value is not None:
            summary.value.add(tag=name, simple_value=value)
    Board(folder).write(summary)
