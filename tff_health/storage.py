"""Files that are either whole or absent, whenever the process dies."""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from tff_health.errors import UserError

FORMAT = 1


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fdatasync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())


def write_json(path: Path, values: Mapping[str, Any]) -> None:
    write_text(path, json.dumps({"format": FORMAT, **values}, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        return _known_format(path, json.loads(path.read_bytes()))
    except ValueError:
        raise UserError(f"{path} is damaged") from None


def write_arrays(path: Path, notes: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    text = json.dumps({"format": FORMAT, **notes}).encode()
    with replacing(path) as file:
        np.savez(file, notes=np.frombuffer(text, np.uint8), **arrays)


def read_arrays(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    try:
        with np.load(path, allow_pickle=False) as saved:
            arrays = dict(saved)
        return _known_format(path, json.loads(arrays.pop("notes").tobytes())), arrays
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise UserError(f"{path} is damaged") from None


def _known_format(path: Path, values: Any) -> dict[str, Any]:
    if not isinstance(values, dict) or values.pop("format", None) != FORMAT:
        raise UserError(f"{path} is not in format {FORMAT}: a newer tff-health may open it")
    return values
