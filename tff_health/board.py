"""TensorBoard's event files."""

import secrets
import time
from collections.abc import Mapping
from pathlib import Path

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

    def write(self, summary: tf.compat.v1.Summary, step: int = 0) -> None:
        self._writer.write(
            tf.compat.v1.Event(wall_time=time.time(), step=step, summary=summary).SerializeToString()
        )
        self._writer.flush()
