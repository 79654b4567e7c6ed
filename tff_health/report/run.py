"""What the folder of a run holds for its report."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tff_health import storage
from tff_health.errors import UserError

Values = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Run:
    """Each is the contents of the JSON file of that name. Only `results` is never empty."""

    results: Values
    findings: Values
    audit: Values
    provenance: Values

    @classmethod
    def read(cls, folder: Path) -> "Run":
        if not (folder / "results.json").is_file():
            raise UserError(f"{folder} holds no finished run, sweep or audit")
        return cls(*(optional(folder / f"{field.name}.json") for field in dataclasses.fields(cls)))

    @property
    def methods(self) -> Mapping[str, Values]:
        return self.results["methods"]

    @property
    def data(self) -> Values:
        return self.results.get("data") or {}

    @property
    def featured(self) -> str:
        """The method that the report looks at most closely."""
        return self.findings.get("featured") or self.results.get("release") or next(iter(self.methods))

    def having(self, key: str) -> dict[str, Any]:
        """Each method's `key`, where it has one. A coordinator's results lack many."""
        return {name: method[key] for name, method in self.methods.items() if method.get(key)}

    def of_kind(self, *kinds: str) -> dict[str, Values]:
        """The methods and variants that train in one of these ways."""
        return {name: each for name, each in self.methods.items() if each.get("method", name) in kinds}


def optional(path: Path) -> dict[str, Any]:
    return storage.read_json(path) if path.is_file() else {}
