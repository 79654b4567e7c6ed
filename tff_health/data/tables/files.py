"""From a path to the raw columns of the files behind it: one file, an archive or a folder."""

import contextlib
import csv
import dataclasses
import gzip
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path, PurePath
from typing import Any
from xml.etree.ElementTree import ParseError

import pandas as pd
import pyarrow as pa
import pyreadstat
from python_calamine import CalamineError

from tff_health.data.tables.account import Account
from tff_health.data.tables.batches import Batch, Request
from tff_health.data.tables.delimited import read_text
from tff_health.data.tables.formats import READERS
from tff_health.data.tables.limits import LIMITS, enforce
from tff_health.errors import UserError
from tff_health.strict import suggestion

_CHUNK = 2**20
_MOST_DEFLATED = 1032  # bytes that gzip can pack into one
_NAMES_SHOWN = 10
_UNREADABLE = (
    *(OSError, EOFError, NotImplementedError, csv.Error, zipfile.BadZipFile, zlib.error),
    *(ParseError, pa.ArrowException, CalamineError, pyreadstat.ReadstatError, pyreadstat.PyreadstatError),
)


@contextlib.contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except UnicodeError:
        raise UserError(f"{source}: some of its text cannot be decoded. Set `schema.encoding`.") from None
    except _UNREADABLE as error:
        reason = getattr(error, "strerror", None) or error
        raise UserError(f"{source}: cannot be read: {reason}") from None


@dataclasses.dataclass(frozen=True)
class File:
    source: str  # what messages call it
    name: PurePath  # its whole path, without the suffix of an archive
    open: Callable[[], Any]
    most_bytes: int  # once it is unpacked

    @property
    def reader(self) -> Callable[[Any, Request], Iterator[Batch]]:
        return READERS.get(self.name.suffix.lower(), read_text)

    def batches(
        self, columns: Collection[str] | None, *, sheet: str | None = None, encoding: str | None = None
    ) -> Iterator[Batch]:
        rows = 0
        with _blaming(self.source), self.open() as stream:
            for batch in self.reader(stream, Request(self.source, columns, sheet, encoding)):
                rows += len(batch.cells)
                enforce("rows", rows, self.source)
                enforce("values", rows * batch.cells.shape[1], self.source)
                enforce("unpacked bytes", stream.tell(), self.source)
                yield batch

    def line_counts(self) -> Iterator[int]:
        """For each chunk of the file."""
        with _blaming(self.source), self.open() as stream:
            for chunk in iter(partial(stream.read, _CHUNK), b""):
                enforce("unpacked bytes", stream.tell(), self.source)
                yield chunk.count(b"\n") or chunk.count(b"\r")


def find_files(path: Path, *, member: str | None = None, account: Account | None = None) -> list[File]:
    """The tables at `path`, in order of name. There is at least one, and `account` hears of all else."""
    account = account or Account()
    files = _find(path, member, account)
    if not files:
        raise UserError(f"{path}: holds no table. These can be read: {', '.join(READERS)}.")
    enforce("sites", len(files), str(path))
    _refuse_too_many_lines([file for file in files if file.reader is read_text], str(path))
    return files


def skip(account: Account, source: object, names: Sequence[object], reason: str) -> None:
    if names:
        rest = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
        account.skipped.append(
            f"{source}: skipped {', '.join(map(str, names[:_NAMES_SHOWN]))}{rest}: {reason}."
        )


def site_names(files: Sequence[File]) -> list[str]:
    """Each file's name or, where files in different folders share one, what tells their paths apart."""
    paths = [(*file.name.parent.parts, file.name.stem.strip()) for file in files]
    if len({path[-1].casefold() for path in paths}) == len(set(paths)):
        return [path[-1] for path in paths]
    shared = set.intersection(*({*enumerate(path[:-1]), (-1, path[-1])} for path in paths))
    own = [
        [part for at, part in (*enumerate(path[:-1]), (-1, path[-1])) if (at, part) not in shared]
        for path in paths
    ]
    return ["/".join(parts) or path[-1] for parts, path in zip(own, paths, strict=True)]


def _find(path: Path, member: str | None, account: Account) -> list[File]:
    with _blaming(str(path)):
        if path.is_dir():
            return _in_folder(path, member, account)
        if path.suffix.lower() == ".zip":
            return _in_archive(path, member, account)
        size = path.stat().st_size
        if path.suffix.lower() == ".gz":
            return [File(str(path), path.with_suffix(""), partial(gzip.open, path), size * _MOST_DEFLATED)]
        return [File(str(path), path, partial(open, path, "rb"), size)]


def _is_table(name: PurePath) -> bool:
    """Leaves out notes, and what macOS and Office put beside a file."""
    plain = PurePath(name.name.lower().removesuffix(".gz").removesuffix(".zip"))
    is_archive = name.suffix.lower() == ".zip"
    return (plain.suffix in READERS or is_archive) and not plain.name.startswith((".", "~$", "readme"))


def _in_folder(folder: Path, member: str | None, account: Account) -> list[File]:
    """A subfolder beside tables may hold older copies, so subfolders count only where there is no table."""
    children = sorted(folder.iterdir())
    chosen = [child for child in children if child.is_file() and _is_table(child)] or [
        child for child in children if child.is_dir() and not child.is_symlink() and child.name[0] != "."
    ]
    others = sorted(set(children) - set(chosen))
    skip(account, folder, [child.name for child in others if child.is_dir()], "a subfolder")
    skip(account, folder, [child.name for child in others if not child.is_dir()], "not named like a table")
    return [file for child in chosen for file in _find(child, member, account)]


def _in_archive(path: Path, member: str | None, account: Account) -> list[File]:
    """The tables in a zip archive. They are streamed: no patient data is unpacked to disk."""

    @contextlib.contextmanager
    def open_member(info: zipfile.ZipInfo) -> Iterator[Any]:
        with zipfile.ZipFile(path) as archive, archive.open(info) as stream:
            yield stream

    with zipfile.ZipFile(path) as archive:
        infos = [info for info in archive.infolist() if not info.is_dir()]
    members = {PurePath(info.filename.replace("\\", "/").lstrip("/")): info for info in infos}
    if len(members) < len(infos):
        raise UserError(f"{path}: the archive has two members of the same name. Unpack it first.")
    tables = sorted(name for name in members if _is_table(name) and name.suffix.lower() in READERS)
    chosen, reason = tables, "not named like a table"
    if member:
        chosen = sorted(name for name in members if str(name) == member or name.name == member) or [
            name for name in tables if PurePath(member).parts and name.match(member)
        ]
        reason = "not the `member`"
        if not chosen:
            raise UserError(f"{path}: there is no member '{member}'. {suggestion(member, map(str, tables))}")
    skip(account, path, sorted(members.keys() - chosen), reason)
    enforce("unpacked bytes", sum(members[name].file_size for name in chosen), str(path))
    if any(members[name].flag_bits & 1 for name in chosen):
        raise UserError(f"{path}: the archive has a password. Unpack it first.")
    inside = path.with_suffix("")
    return [
        File(f"{path}/{name}", inside / name, partial(open_member, members[name]), members[name].file_size)
        for name in chosen
    ]


def _refuse_too_many_lines(files: Sequence[File], source: str) -> None:
    """Before any row is kept in memory. Lines are counted only if the files' beginnings suggest many."""
    if sum(file.most_bytes for file in files) <= LIMITS["rows"]:
        return
    likely = sum(next(file.line_counts(), 0) * max(file.most_bytes / _CHUNK, 1) for file in files)
    if 2 * likely <= LIMITS["rows"]:
        return
    lines = -len(files)  # the headers
    for file in files:
        for count in file.line_counts():
            lines += count
            enforce("rows", lines, source)


def read_columns(path: Path, columns: Collection[str] | None, *, encoding: str | None = None) -> pd.DataFrame:
    """Those of `columns` that the file has (`None` for all), unchecked and indexed by row number.

    Text files and spreadsheets give text. The other formats give what they store.
    """
    batches = [batch.cells for file in find_files(path) for batch in file.batches(columns, encoding=encoding)]
    return pd.concat([cells for cells in batches if len(cells)] or batches[:1])
