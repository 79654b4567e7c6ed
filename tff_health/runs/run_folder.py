"""The folder of a run: who may write to it, and whether it is the same run."""

import contextlib
import glob
import importlib.metadata
import platform
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
import yaml

from tff_health import plugins, storage
from tff_health.config import Config
from tff_health.config.loading import parse_yaml
from tff_health.errors import UserError
from tff_health.runs import format_1
from tff_health.strict import flattened

# On resuming. The data's digest and the ledger's terms pin what matters of these.
_MAY_CHANGE = {"data", "network"}
_PACKAGES = (
    "tff-health",
    "tensorflow",
    "tensorflow-federated",
    "tensorflow-privacy",
    "dp-accounting",
    "numpy",
    "pandas",
    "scikit-learn",
    "scipy",
    "shap",
    "cryptography",
    "randomgen",
)


def default_folder(name: str, *, resume: bool) -> Path:
    """A new folder under runs/, or the latest one of this name."""
    if not resume:
        return Path("runs") / f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    if not (earlier := default_folders(name)):
        raise UserError(f"runs/ holds no run of {name} to resume: name its folder with --out")
    return earlier[-1]


def default_folders(name: str) -> list[Path]:
    """Those of this name that runs/ holds, the oldest first."""
    return sorted(Path("runs").glob(f"{glob.escape(name)}-{'[0-9]' * 8}-{'[0-9]' * 6}"))


def locked(folder: Path) -> contextlib.AbstractContextManager:
    _check_place(folder)
    folder.mkdir(parents=True, exist_ok=True)
    return lock_of(folder, folder / ".lock")


@contextlib.contextmanager
def lock_of(guarded: Path, lock_file: Path) -> Iterator[None]:
    """The operating system frees the lock when the process ends, however it ends."""
    try:
        lock = filelock.FileLock(lock_file).acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"another run is using {guarded}") from None
    with lock:
        yield


def refuse_inside_release(path: Path) -> None:
    """Anything exact that is written there would be shared with it."""
    for folder in (resolved := path.resolve(), *resolved.parents):
        if (folder / "privacy.json").exists() and (folder / "model.keras").exists():
            raise UserError(
                f"{path} is inside the release {folder}, which is shared: choose a place outside it"
            )


def refuse_other_files(folder: Path) -> None:
    if any(not each.name.startswith(".") for each in folder.glob("*")):
        raise UserError(f"{folder} holds other files: choose an empty or new folder")


def check_free(folder: Path, *, resume: bool) -> None:
    _check_place(folder)
    started = (folder / "config.yaml").exists()
    if (folder / "results.json").exists() and not resume:
        raise UserError(f"{folder} holds a finished run, which is never overwritten: choose another --out")
    if started and not resume:
        raise UserError(f"{folder} holds an unfinished run: add --resume, or choose another --out")
    if not started:
        refuse_other_files(folder)


def begin(folder: Path, config: Config, data_digest: str | None, *, resume: bool) -> None:
    """Records a new run, or checks that this is the run that the folder holds. Call it under the lock."""
    check_free(folder, resume=resume)
    folder.mkdir(parents=True, exist_ok=True)
    resolved = config.resolved()
    if not (folder / "config.yaml").exists():
        text = yaml.safe_dump(resolved, sort_keys=False, allow_unicode=True, default_flow_style=None)
        storage.write_text(folder / "config.yaml", text)
    elif not format_1.is_in(folder):  # there, `config` is the folder's own
        before, now = flattened(stored_config(folder).resolved()), flattened(resolved)
        keys = (key for key in {*before, *now} if key.partition(".")[0] not in _MAY_CHANGE)
        if changed := sorted(key for key in keys if before.get(key) != now.get(key)):
            raise UserError(f"cannot resume {folder}: it was started with another `{'`, `'.join(changed)}`")
    own_code = plugins.source_digests(resolved)
    if not (folder / "provenance.json").exists():
        if (folder / "trials").exists():
            raise UserError(f"cannot resume {folder}: without provenance.json, its data is unknown")
        storage.write_json(folder / "provenance.json", _provenance(data_digest, own_code))
    started = storage.read_json(folder / "provenance.json")
    if started["data_sha256"] != data_digest:
        raise UserError(f"cannot resume {folder}: the data has changed since it was started")
    if edited := [name for name, digest in started["own_code"].items() if own_code.get(name) != digest]:
        raise UserError(f"cannot resume {folder}: the module {edited[0]} has changed since it was started")


def stored_config(folder: Path) -> Config:
    stored = parse_yaml((folder / "config.yaml").read_bytes(), str(folder / "config.yaml"))
    if not isinstance(stored, dict) or "task" not in stored:
        raise UserError(f"{folder / 'config.yaml'} is damaged")
    return Config.parse(format_1.upgraded_config(stored) if format_1.is_in(folder) else stored)


def _check_place(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file: --out names a folder")
    refuse_inside_release(folder)


def _provenance(data_digest: str | None, own_code: dict[str, str]) -> dict[str, Any]:
    return {
        "folder_format": 2,
        "started": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "data_sha256": data_digest,
        "own_code": own_code,
        "commit": _commit(),
        "python": platform.python_version(),
        "packages": {name: importlib.metadata.version(name) for name in _PACKAGES},
    }


def _commit() -> str | None:
    checkout = Path(__file__).parents[2]
    if not (checkout / ".git").exists():
        return None
    with contextlib.suppress(OSError):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40"]
        return subprocess.run(command, cwd=checkout, capture_output=True, text=True).stdout.strip() or None
    return None
