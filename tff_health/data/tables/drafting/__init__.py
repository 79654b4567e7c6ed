"""Drafts a config from a file, for its owner to check against the codebook."""

import math
import textwrap
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import yaml

from tff_health.data.tables import cells
from tff_health.data.tables.account import Account
from tff_health.data.tables.batches import Batch
from tff_health.data.tables.conventions import likely_follow_up, named_like
from tff_health.data.tables.drafting import roles
from tff_health.data.tables.drafting.features import (
    MOST_CATEGORIES,
    Guess,
    guess_feature,
    guess_values,
    is_date,
    join_wide_visits,
    numbers_in,
    typed,
)
from tff_health.data.tables.drafting.sample import Sample, sample_of
from tff_health.data.tables.headers import locate
from tff_health.data.tables.limits import LIMITS
from tff_health.data.tables.schema import Schema
from tff_health.data.tables.strays import without_strays
from tff_health.errors import UserError
from tff_health.spelling import code_of
from tff_health.strict import suggestion

_DRAFTED_SITES = "drafted_sites: true  # remove this once the list is your protocol's"
_PREAMBLE = """\
extends: table
# A draft. Its sites, ranges and categories come from the rows, so they disclose something about patients.
# Replace them with your protocol's and your codebook's, check each guess, and remove any feature that is
# measured after the outcome. Then set `public: true`."""
_WIDTH = 110
_MOST_CLASSES = 10  # a label with more numbers than this is continuous


def draft_schema(path: Path, **given: str | None) -> str:
    """A config in YAML. `given` has any of the schema's id, site, label, sheet, member and encoding."""
    known = Schema.parse({key: value for key, value in given.items() if value}, under="schema")
    return _Draft(sample_of(path, known), known, str(path)).text()


def commented(text: str, indent: str = "") -> list[str]:
    printable = "".join(letter if letter.isprintable() else " " for letter in text)
    prefix = f"{indent}# "
    return textwrap.wrap(printable, _WIDTH, initial_indent=prefix, subsequent_indent=prefix)


class _Draft:
    def __init__(self, sample: Sample, given: Schema, source: str) -> None:
        self.sample, self.table = sample, sample.table
        self.schema: dict[str, Any] = {"public": False}
        self.guesses: dict[str, str] = {}  # by key of the schema, what the user should check
        self.advice: list[str] = []
        self.used: set[str] = set()  # columns that are not features
        for key in ("member", "sheet", "encoding"):
            if value := getattr(given, key) or (key == "sheet" and sample.sheet):
                self.schema[key] = value
        named = {
            key: self._column(name, source)
            for key in ("id", "site", "label")
            if (name := getattr(given, key))
        }
        self.used |= set(named.values())
        site = named.get("site") or roles.guess_site(self._free())
        patient = named.get("id") or roles.guess_id(self.table.drop(columns=named.get("label", [])), site)
        for key, name in (("id", patient), ("site", site)):
            if name:
                self._name(key, name, "" if key in named else "check it, or name another with --" + key)

        strays = Schema(id=patient, site=site)
        self.table = without_strays(Batch(self.table, ()), strays, Account(), source, training=True)
        self._settle_decimal_mark()
        self._choose_rows(patient)
        self.patients = self.table[patient] if patient else pd.Series(self.table.index, self.table.index)
        self._leave_out_those_without_a_site()
        self._describe_outcome(named.get("label"))
        self.features = self._features()

    def _column(self, name: str, source: str) -> str:
        if not (found := locate(list(self.table), [name], source)):
            raise UserError(f"{source}: there is no column '{name}'. {suggestion(name, self.table)}")
        return self.table.columns[found[name]]

    def _free(self) -> pd.DataFrame:
        return self.table.drop(columns=list(self.used))

    def _set(self, key: str, value: Any, guess: str = "") -> None:
        self.schema[key] = value
        self.guesses[key] = guess

    def _name(self, key: str, column: str, guess: str) -> None:
        self._set(key, column, guess)
        self.used.add(column)

    def _recode(self, column: str, codes: dict[Any, Any], guess: str) -> None:
        guesses = filter(None, [self.guesses.get("recode"), guess])
        self._set("recode", self.schema.get("recode", {}) | {column: codes}, " ".join(guesses))

    def _settle_decimal_mark(self) -> None:
        def any_cell(pattern: str) -> bool:
            return any(column.str.fullmatch(pattern).any() for _, column in self._free().items())

        mark = r"\." if self.sample.semicolons else ","
        if any_cell(rf"[+-]?[1-9]\d{{0,2}}{mark}\d{{3}}"):
            commas = any_cell(r"[+-]?(\d+,(\d\d?|\d{4,})|0,\d+)")
            commas = commas or (self.sample.semicolons and not any_cell(r"[+-]?(\d+\.\d\d?|0\.\d+)"))
            self._set("decimal", "," if commas else ".", "some numbers read both ways")

    def _choose_rows(self, patient: str | None) -> None:
        if patient is None:
            self.advice.append("No column seems to tell patients apart. Name one as `id` or, if it is true:")
            self.advice.append("one_row_per_patient: true")
            return
        if not self.table[patient].dropna().is_unique and (where := roles.usual_conditions(self._free())):
            self._set("where", where, "are these the rows to use?")
            self.used |= set(where)
            for name, value in where.items():
                self.table = self.table[self.table[name].isin([value]) if value else self.table[name].isna()]
        if self.table[patient].dropna().is_unique:
            return
        time = roles.guess_time(self._free().assign(**{patient: self.table[patient]}), patient)
        if time:
            self._name("time", time, "are a patient's rows visits at these times?")
            self._number_visits(time, patient)
        keys = [patient, time] if time else [patient]
        if self.table.duplicated(keys).any():
            what = (
                "a visit has several rows"
                if time
                else "a patient has several rows. If they are visits, give `time`"
            )
            self._set("keep", "first", what)
            self.table = self.table.drop_duplicates(keys) if time else self.table

    def _number_visits(self, time: str, patient: str) -> None:
        """Named visits, such as REDCap's events, in the order in which patients' rows have them."""
        names = self.table[time].dropna().unique()
        if len(names) <= LIMITS["visits"] and not all(
            cells.readings(name, ".,") or is_date(name) for name in names
        ):
            places = self.table.groupby(patient).cumcount().groupby(self.table[time], sort=False).mean()
            order = places.sort_values(kind="stable").index
            self._recode(time, {name: at for at, name in enumerate(order, 1)}, "is this the visits' order?")

    def _guess(self, name: str, how: Any = guess_feature) -> Guess:
        return how(self.table[name], self.patients, self.sample.labels.get(name), self.schema.get("decimal"))

    def _describe_outcome(self, given: str | None) -> None:
        free = self._free()
        label = given or roles.guess_label(free.drop(columns=named_like("personal", free)))
        keys, remark = self._guess(label, guess_values) if label else Guess(None)
        if label is None or keys is None:
            why = f" {label!r} cannot be one: {remark}." if given else ""
            self.advice.append(f"Name the `label` and its `classes`, or draft again with --label.{why}")
            if follow_up := next(iter(named_like("follow_up", free)), None):
                self.advice.append(
                    f"{follow_up!r} looks like a follow-up time: see `follow_up` and `horizons`."
                )
            return
        self._name("label", label, "" if given else "check it, or name another with --label")
        codes = keys.get("recode", {}) | dict.fromkeys(keys.get("missing", ()))
        classes = keys.get("categories")
        if classes is None:
            numbers = numbers_in(self.table[label].dropna().unique(), self.schema.get("decimal"))
            numbers = np.unique(numbers[(keys["range"][0] <= numbers) & (numbers <= keys["range"][1])])
            values = [number for number in numbers.tolist() if number not in codes]
            if len(values) <= _MOST_CLASSES and all(number % 1 == 0 for number in values):
                classes = [int(number) for number in values]
        if classes is None:
            self._set("label_range", keys["range"], "a continuous outcome")
        elif len(classes) != 2 or not self._follow_up(label, classes):
            self._set("classes", classes[:MOST_CATEGORIES])
        if codes:
            self._recode(label, codes, remark)

    def _follow_up(self, label: str, classes: list[Any]) -> bool:
        """Whether the outcome is drafted as a time to an event."""
        column = likely_follow_up(self._free(), label)
        if column is None:
            return False
        times = numbers_in(self.table[column], self.schema.get("decimal"))
        if not (times > 0).any():
            return False
        self.used.add(column)  # it is known only after the outcome
        horizons = sorted({float(f"{time:.2g}") for time in np.quantile(times[times > 0], [0.25, 0.5, 0.75])})
        is_event = [code_of(str(name)) for name in classes] in (["0", "1"], ["no", "yes"])
        if not is_event or named_like("censoring", [label]) or "time" in self.schema:
            self.advice.append(
                f"{column!r} looks like a follow-up time, which classes would ignore. For a time to event, "
                f"recode the label to 1 for an event and 0 for censoring, and replace `classes` with "
                f"`follow_up: {column}` and `horizons: {horizons}`."
            )
            return False
        self._set("follow_up", column, "is it the time to the event or to censoring? If not, give `classes`")
        self._set(
            "horizons", [int(time) if time % 1 == 0 else time for time in horizons], "when is risk wanted?"
        )
        return True

    def _features(self) -> dict[str, Guess]:
        features = {name: self._guess(name) for name in self._free()}
        if any(name.lower().startswith("redcap_") or name == "record_id" for name in self.table):
            features |= {
                name: Guess(None, "a form's status") for name in features if name.endswith("_complete")
            }
        if "time" not in self.schema:
            if times := join_wide_visits(features):
                self._set("visit_times", times, "from the columns' names")
            return features
        by_patient = self.table.groupby(self.schema["id"])
        for name, (keys, _) in features.items():
            if keys and by_patient[name].nunique(dropna="" not in keys.get("recode", ())).max() > 1:
                keys["per_visit"] = True
                self._set(
                    "max_visits",
                    min(int(by_patient.size().max()), LIMITS["visits"]),
                    "how many may the model see?",
                )
        return features

    def _sites(self) -> list[str]:
        if "site" not in self.schema and not self.sample.sites:
            return [
                "options:",
                "  deal: {sites: 5}  # simulated; if a column holds the site, name it with --site",
            ]
        column = self.table.get(self.schema.get("site"))
        names = self.sample.sites if column is None else column.dropna().unique()
        spellings = {code_of(name): name for name in sorted(names, reverse=True)}
        in_order = sorted(spellings.values(), key=lambda name: name.zfill(20) if name.isdigit() else name)
        sites = [typed(name) for name in in_order]
        listed = yaml.safe_dump(sites, default_flow_style=True, width=_WIDTH - 10, allow_unicode=True).strip()
        return [_DRAFTED_SITES, f"sites: {listed}"]

    def _leave_out_those_without_a_site(self) -> None:
        """Not by a list of the others, which would also leave out every site that the draft has not seen."""
        site = self.schema.get("site")
        if site is None:
            return
        # It may be written at only one of a patient's visits.
        names = self.table[site].groupby(self.patients).first() if "time" in self.schema else self.table[site]
        if names.hasnans:
            where = self.schema.get("where", {}) | {site: {"not": [None]}}
            self._set("where", where, "are these the rows to use? Some have no site")

    def text(self) -> str:
        lines = [
            _PREAMBLE,
            *(line for remark in self.sample.remarks for line in commented(remark)),
            "schema:",
        ]
        lines += [f"  {_entry(key, value, self.guesses.get(key, ''))}" for key, value in self.schema.items()]
        lines += [line for advice in self.advice for line in commented(advice, "  ")]
        lines.append("  features:")
        left_out = defaultdict(list)
        for name, (keys, remark) in self.features.items():
            if keys:
                lines.append(f"    {_entry(name, keys, remark)}")
            else:
                left_out[remark].append(repr(name))
        for reason, names in left_out.items():
            lines += commented(f"Left out ({reason}): {', '.join(names)}", "    ")
        return "\n".join([*lines, *self._sites()]) + "\n"


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        """On one line. The reader ignores differences of spacing."""
        return super().represent_str(" ".join(data.split()))

    def check_simple_key(self) -> bool:
        """Or the empty key is written as `? ''`."""
        return super().check_simple_key() or getattr(self.event, "value", None) == ""


_Dumper.add_representer(str, _Dumper.represent_str)


def _entry(key: str, value: Any, guess: str) -> str:
    options: dict[str, Any] = {
        "default_flow_style": True,
        "width": math.inf,
        "allow_unicode": True,
        "sort_keys": False,
    }
    name, text = (yaml.dump([part], Dumper=_Dumper, **options)[1:-2] for part in (key, value))
    return f"{name}: {text}  # a guess: {guess}" if guess else f"{name}: {text}"
