"""Which folder a party works in. A run that the sites have paid for is never hidden behind a new one."""

import json
import shlex
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tff_health.errors import UserError
from tff_health.evaluation import schema
from tff_health.evaluation.closing import closing_table
from tff_health.runs import format_1, run_folder

SENT = "sent.jsonl"
Command = Callable[[Path], str]  # that continues the run in a folder


def chosen(name: str, out: str | None, *, resume: bool, continuing: Command) -> Path:
    """`out`, or else a folder under runs/ whose name begins with `name`."""
    earlier = [Path(out)] if out else run_folder.default_folders(name)
    unfinished = next((each for each in reversed(earlier) if _is_paid_and_unfinished(each)), None)
    if unfinished and format_1.is_in(unfinished):
        raise UserError(
            f"{unfinished} holds an unfinished run of an earlier tff-health, which this one cannot continue. "
            "It is untouched, and the sites have paid for it. To finish it at no further cost, every party "
            f"runs the version that began it, with --resume --out={unfinished}. A new run, in another --out, "
            "is charged on top of it."
        )
    if unfinished and not resume:
        raise UserError(
            f"{unfinished} holds an unfinished run, which is already paid for. A new run would be charged "
            f"again. This continues it:\n{continuing(unfinished)}"
        )
    folder = unfinished or (Path(out) if out else run_folder.default_folder(name, resume=resume))
    run_folder.check_free(folder, resume=resume)
    if format_1.is_in(folder) and not _is_finished(folder):
        raise UserError(f"an earlier tff-health began {folder}, but spent nothing: start a new run instead")
    return folder


def earlier_summary(folder: Path) -> str:
    """Of a run that an earlier version finished. A site without test patients has no results."""
    results = folder / "results.json"
    table = closing_table(schema.read(results), folder) if results.exists() else ""
    return f"An earlier tff-health finished {folder}. Only that version can offer its model to sites.{table}"


def command_for(words: list[str], flags: Mapping[str, Any]) -> Command:
    """From the command's words, and the values of its other flags."""
    for flag, value in flags.items():
        if value is True:
            words = [*words, f"--{flag}"]
        elif value:
            words = [
                *words,
                *(f"--{flag}={each}" for each in (value if isinstance(value, list) else [value])),
            ]
    return lambda folder: shlex.join(["tff-health", *words, f"--out={folder}", "--resume"])


def _is_finished(folder: Path) -> bool:
    return (folder / "results.json").exists() or (folder / "result.npz").exists()


def _is_paid_and_unfinished(folder: Path) -> bool:
    purposes = (*_purposes(folder / "ledger.jsonl"), *_purposes(folder / SENT))
    return not _is_finished(folder) and bool({"start", "statistics"} & set(purposes))


def _purposes(path: Path) -> Iterator[str | None]:
    """It only reads, since a run may be writing there."""
    whole = path.read_bytes().rpartition(b"\n")[0] if path.is_file() else b""
    try:
        yield from (json.loads(line).get("purpose") for line in whole.splitlines())
    except ValueError:
        raise UserError(f"{path} is damaged") from None
