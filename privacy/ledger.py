"""The record of what has been spent. It only grows, and it is synced before the data is used."""

import collections
import json
import os
from pathlib import Path
from typing import Any

from privacy import PrivacyError

FORMAT = 1


class BudgetSpent(PrivacyError):
    """One more round would overspend."""


class Ledger:
    """A file of JSON lines: the terms, then one line for each use of the data.

    `terms` are the privacy settings. A ledger opens only under the terms that it was started with.
    Without a `path` it lasts as long as this process, which suits a model that cannot be resumed.
    """

    def __init__(self, path: Path | None, terms: Any) -> None:
        self._path = path
        header = json.loads(json.dumps({"format": FORMAT, "terms": terms}))
        lines = []
        if path and path.exists():
            drop_a_cut_off_line(path)
            lines = read(path)
        if path and not lines:
            self._append(header)
            _sync_folder(path.parent)
        elif lines and lines[0] != header:
            raise PrivacyError(f"{path} was started with other privacy settings")
        self._entries: dict[str, list[dict[str, Any]]] = collections.defaultdict(list)
        for entry in lines[1:]:
            self._entries[entry["purpose"]].append(entry)

    def entries(self, purpose: str) -> list[dict[str, Any]]:
        return list(self._entries[purpose])

    def charge(self, purpose: str, *, allowed: int, **details: Any) -> int:
        """Records one more use out of the `allowed` ones, and returns how many came before it."""
        before = len(self._entries[purpose])
        if before >= allowed:
            raise BudgetSpent(f"the budget covers {allowed} uses for {purpose}, and all are spent")
        entry = {"purpose": purpose, **details}
        self._entries[purpose].append(entry)
        self._append(entry)
        return before

    def _append(self, entry: dict[str, Any]) -> None:
        if self._path is None:
            return
        with self._path.open("a") as file:
            file.write(json.dumps(entry) + "\n")
            file.flush()
            os.fdatasync(file.fileno())


def terms_in(path: Path) -> Any:
    """None if no ledger has been started there. Another process may be writing to it."""
    if not path.exists():
        return None
    with path.open("rb") as file:
        first = file.readline()
    return _parsed(path, [first])[0].get("terms") if first.endswith(b"\n") else None


def read(path: Path) -> list[dict[str, Any]]:
    """Leaves the file as it is, since another process may be writing to it."""
    return _parsed(path, _whole_lines(path).splitlines())


def drop_a_cut_off_line(path: Path) -> None:
    """For the file's one writer, before it appends."""
    if (whole := len(_whole_lines(path))) < path.stat().st_size:
        os.truncate(path, whole)


def _whole_lines(path: Path) -> bytes:
    """Without a last line that is cut off: its sync has not returned, so its round has not run."""
    whole, newline, _ = path.read_bytes().rpartition(b"\n")
    return whole + newline


def _parsed(path: Path, lines: list[bytes]) -> list[dict[str, Any]]:
    try:
        return [json.loads(line) for line in lines]
    except ValueError:
        raise PrivacyError(f"{path} is damaged, so what has been spent is unknown") from None


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
