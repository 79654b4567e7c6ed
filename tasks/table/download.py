"""Fetches a public data set from its publisher: python -m tasks.table.download nhanes|heart DIR"""

import dataclasses
import http.client
import re
import sys
import urllib.request
from pathlib import Path

from absl import app, flags

from tasks.table import heart
from tff_health import storage
from tff_health.errors import UserError

_NHANES_TABLES = (
    *("ALQ", "BMX", "BPQ", "BPXO", "DBQ", "DEMO", "DIQ", "GHB", "GLU"),
    *("HDL", "MCQ", "OCQ", "PAQ", "SLQ", "SMQ", "TCHOL", "TRIGLY"),
)
_MAX_BYTES = 100 * 2**20  # the largest file has 8 MB


@dataclasses.dataclass(frozen=True)
class Source:
    base_url: str
    files: tuple[str, ...]
    beginning: bytes  # a pattern, since a moved file is often answered with a web page and status 200


SOURCES = {
    "nhanes": Source(
        "https://wwwn.cdc.gov/Nchs/Data/Nhanes/Public/2017/DataFiles",
        tuple(f"P_{table}.xpt" for table in _NHANES_TABLES),
        rb"HEADER RECORD",
    ),
    "heart": Source(
        "https://archive.ics.uci.edu/ml/machine-learning-databases/heart-disease",
        tuple(heart.FILES.values()),
        rb"[\d.]+,",
    ),
}


def download(name: str, folder: Path, *, base_url: str | None = None) -> None:
    """Fetches the files that `folder` lacks. Nothing is written until all of them have arrived."""
    source = SOURCES[name]
    base_url = (base_url or source.base_url).rstrip("/")
    absent = [file for file in source.files if not (folder / file).exists()]
    contents = {file: _fetch(f"{base_url}/{file}", source.beginning) for file in absent}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file, content in contents.items():
            with storage.replacing(folder / file) as whole:
                whole.write(content)
    except OSError as error:
        raise UserError(f"{folder}: cannot be written: {error.strerror}") from None


def _fetch(url: str, beginning: bytes) -> bytes:
    print(f"Fetching {url}", file=sys.stderr)
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content = response.read(_MAX_BYTES)
            announced = int(response.headers.get("Content-Length", len(content)))
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise UserError(f"{url}: {error}. docs/tables.md says where to get the files by hand.") from None
    if len(content) in (0, _MAX_BYTES) or len(content) != announced:
        raise UserError(f"{url}: the download is incomplete.")
    if not re.match(beginning, content):
        raise UserError(f"{url}: the answer is not the data file. It may have moved.")
    return content


def main(arguments: list[str]) -> None:
    if len(arguments) != 3 or arguments[1] not in SOURCES:
        raise app.UsageError(f"give a data set ({' or '.join(SOURCES)}) and a folder", exitcode=2)
    try:
        download(arguments[1], Path(arguments[2]), base_url=flags.FLAGS.base_url)
    except UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    flags.DEFINE_string("base_url", None, "A mirror to use in place of the publisher.")
    app.run(main)
