"""Chooses rows by their site, then by `where`, then by `keep`."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from tff_health.data.tables.columns import condition_name
from tff_health.data.tables.limits import enforce
from tff_health.data.tables.rows import Rows
from tff_health.errors import UserError
from tff_health.spelling import code_of
from tff_health.strict import suggestion


def choose(rows: Rows, source: str, *, empty_sites: Iterable[str], only_sites: Sequence[str]) -> None:
    schema, site = rows.schema, rows.schema.site_column
    if site in rows.table:
        if (only_sites or site in schema.where) and schema.rows_are_visits:
            _fill_in_sites(rows)
        rows.table[site] = _sites(rows.table[site], empty_sites, only_sites, source)
        if only_sites:
            rows.leave_out(rows.table[site].isna().to_numpy(), "not at one of `only_sites`")
    for header in schema.where:
        fails = ~rows.table.pop(condition_name(header)).to_numpy(bool, na_value=True)
        rows.leave_out(fails, f"`where` on '{header}'", noted=True)
    if site in rows.table and site in schema.where and not only_sites:
        rows.table[site] = rows.table[site].cat.remove_unused_categories()
    if schema.id and rows.training and not schema.one_row_per_patient:
        _refuse_two_spellings(rows, schema.id)
    if schema.keep:
        of = "of that visit" if schema.rows_are_visits else "row"
        rows.leave_out(rows.repeats(schema.keep), f"not the patient's {schema.keep} {of}")


def _fill_in_sites(rows: Rows) -> None:
    """A site may be written at only one visit. The patient's others get it, and what `where` says of it."""
    table, site = rows.table, rows.schema.site_column
    is_written = table[site].notna().to_numpy()
    own = np.arange(len(table))
    first = pd.Series(own).where(is_written).groupby(rows.patients).transform("first").to_numpy()
    source = np.where(is_written | np.isnan(first), own, first).astype(int)
    for name in table.columns.intersection([site, condition_name(site)]):
        table[name] = table[name].array.take(source)


def _sites(
    names: pd.Series, empty_sites: Iterable[str], only_sites: Sequence[str], source: str
) -> pd.Categorical:
    """Sites in order of name. Spellings such as A and a, or 1 and 1.0, are one site."""
    codes, distinct = pd.factorize(names)
    spelling = {code_of(name): name for name in [*empty_sites, *sorted(distinct, reverse=True)]}
    for name in only_sites:
        if code_of(name) not in spelling:
            raise UserError(f"{source}: there is no site '{name}'. {suggestion(name, spelling.values())}")
    spelling = {code_of(name): name for name in only_sites} or spelling
    enforce("sites", len(spelling), source)
    index = {code_of(name): i for i, name in enumerate(sorted(spelling.values()))}
    recoded = np.array([*(index.get(code_of(name), -1) for name in distinct), -1])
    return pd.Categorical.from_codes(recoded[codes], sorted(spelling.values()))


def _refuse_two_spellings(rows: Rows, name: str) -> None:
    """Ids such as 7, 007 and 7.0 may be one patient, whom the guarantee would count as three."""
    ids = pa.array(rows.table[name])
    is_padded = pc.any(pc.match_substring_regex(ids, r"^0\d+$|^\d+\.0*$")).as_py()
    if not is_padded and (ids.equals(pc.utf8_upper(ids)) or ids.equals(pc.utf8_lower(ids))):
        return
    codes = pc.replace_substring_regex(pc.utf8_lower(ids), r"^0*(\d+)(\.0*)?$", r"\1")
    first = rows.table[name].groupby(pd.factorize(codes.to_numpy(zero_copy_only=False))[0]).transform("first")
    others = np.flatnonzero((rows.table[name] != first).to_numpy(bool, na_value=False))
    if len(others):
        spellings = f"'{first.iloc[others[0]]}' and '{rows.table[name].iloc[others[0]]}'"
        message = f"{spellings} may be one patient. Spell each id one way, or give two people unlike ids."
        rows.refuse(others, name, message, kind="spelling")
