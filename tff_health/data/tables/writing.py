"""Writes tables that are safe to open in a spreadsheet, and never over somebody's work."""

import contextlib
import gzip
import hashlib
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from tff_health import storage
from tff_health.errors import UserError

_MARK = "user.tff-health"  # an extended attribute, which says what wrote the file and with what contents
_ROWS_IN_A_SHEET = 2**20 - 1


def _defused(text: pa.Array) -> pa.Array:
    """Puts a quote before text that a spreadsheet would run as a formula. The reader takes it off again."""
    quoted = pc.replace_substring_regex(text, r"^('*\s*[=+\-@])", r"'\1")
    return pc.if_else(pc.match_substring_regex(text, r"^-\d+(\.\d+)?$"), text, quoted)


def _column(values: pd.Series) -> pa.Array:
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes = values.cat.codes.to_numpy()
        return _column(values.cat.categories.to_series()).take(pa.array(codes, mask=codes < 0))
    if pd.api.types.is_numeric_dtype(values):
        return pa.array(values)
    return _defused(pa.array(values.astype("string[pyarrow]")))


def _for_spreadsheets(frame: pd.DataFrame) -> pa.Table:
    names = _defused(pa.array([str(name) for name in frame.columns], pa.string())).to_pylist()
    return pa.table([_column(values) for _, values in frame.items()], names=names)


def _text(frame: pd.DataFrame, file: IO[bytes] | gzip.GzipFile, *, delimiter: str = ",") -> None:
    options = pyarrow.csv.WriteOptions(batch_size=16_384, delimiter=delimiter)
    pyarrow.csv.write_csv(_for_spreadsheets(frame), file, options)


def _packed_text(frame: pd.DataFrame, file: IO[bytes], *, delimiter: str = ",") -> None:
    with gzip.GzipFile("", "wb", fileobj=file, mtime=0) as packed:
        _text(frame, packed, delimiter=delimiter)


def _workbook(frame: pd.DataFrame, file: IO[bytes]) -> None:
    if len(frame) > _ROWS_IN_A_SHEET:
        raise UserError(f"a sheet holds {_ROWS_IN_A_SHEET:,} rows, not {len(frame):,}: write a .csv file.")
    table = _for_spreadsheets(frame).to_pandas().replace(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", " ", regex=True)
    table.to_excel(file, index=False, engine="openpyxl")


def _parquet(frame: pd.DataFrame, file: IO[bytes]) -> None:
    pd.DataFrame(dict(frame.items()), copy=False).to_parquet(file, index=False)  # without its `attrs`


_Writer = Callable[[pd.DataFrame, IO[bytes]], None]
_WRITERS: dict[str, _Writer] = {
    **dict.fromkeys([".csv", ".txt"], _text),
    **dict.fromkeys([".tsv", ".tab"], partial(_text, delimiter="\t")),
    ".csv.gz": _packed_text,
    ".tsv.gz": partial(_packed_text, delimiter="\t"),
    **dict.fromkeys([".parquet", ".pq"], _parquet),
    ".xlsx": _workbook,
}


def _write_whole(frame: pd.DataFrame, path: Path, write: _Writer) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with storage.replacing(path) as file:
        write(frame, file)


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """Writes `frame`, without its index, as UTF-8. `path` gets the whole table or is left as it was."""
    _write_whole(frame, path, _text)


class Output:
    """The file that a user has named for a command's table. Making one refuses it, before any work is done.

    Args:
        path: Its suffix names the format. Without one, it is CSV.
        command: A file that this command wrote, and that nobody has changed since, may be replaced.
        inputs: The files and folders that the command reads, which are never replaced.
        overwrite: Whether any other file may be replaced.
    """

    def __init__(
        self, path: Path, *, command: str, inputs: Iterable[Path] = (), overwrite: bool = False
    ) -> None:
        self.path, self._command = path, command
        name = path.name.lower() if path.suffix else ".csv"
        writers = [write for suffix, write in _WRITERS.items() if name.endswith(suffix)]
        if path.is_dir():
            raise UserError(f"{path} is a folder: name a file in it.")
        if not writers:
            raise UserError(f"{path}: only these formats can be written: {', '.join(_WRITERS)}.")
        self._write = writers[0]
        if not path.exists():
            return
        is_ours = self._is_earlier_output()
        for given in filter(Path.exists, inputs):
            read = given.rglob("*") if given.is_dir() and not is_ours else [given]
            if any(file.exists() and file.samefile(path) for file in read):
                raise UserError(
                    f"{path} is among the inputs, which are never overwritten: name another file."
                )
        if not path.is_file():
            raise UserError(f"{path} is not an ordinary file: name one.")
        if not (is_ours or overwrite):
            raise UserError(
                f"{path} exists, and is not as `{command}` wrote it. Name another file, or add --overwrite."
            )

    def write(self, frame: pd.DataFrame) -> None:
        try:
            _write_whole(frame, self.path, self._write)
        except OSError as error:
            raise UserError(f"{self.path}: cannot be written: {error.strerror or error}") from None
        with contextlib.suppress(OSError):  # where the file system keeps no mark, --overwrite is needed
            os.setxattr(self.path, _MARK, self._mark())

    def _mark(self) -> bytes:
        with self.path.open("rb") as file:
            return f"{self._command} {hashlib.file_digest(file, 'sha256').hexdigest()}".encode()

    def _is_earlier_output(self) -> bool:
        try:
            return os.getxattr(self.path, _MARK) == self._mark()
        except OSError:
            return False
