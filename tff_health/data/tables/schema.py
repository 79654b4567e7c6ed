"""What a table holds. All of it is public: it comes from a codebook, never from the rows."""

import contextlib
import re
import time
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import pydantic

from tff_health.data.tables.limits import LIMITS
from tff_health.strict import Strict, suggestion


def _spelled_out(value: Any) -> Any:
    """YAML reads a bare yes or no as a boolean, and a user who recodes to null means an empty cell."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "" if value is None else value


Code = Annotated[str, pydantic.BeforeValidator(_spelled_out)]
Codes = Annotated[
    tuple[Code, ...],
    pydantic.BeforeValidator(lambda codes: codes if isinstance(codes, list | tuple) else [codes]),
]
MOST_HORIZONS = 12


class Feature(Strict):
    """A number within `range`, or one of `categories`."""

    range: tuple[float, float] | None = None  # a value outside it is impossible
    usual: tuple[float, float] | None = None  # where nearly all values lie; defaults to `range`
    categories: tuple[Code, ...] | None = None
    per_visit: bool = False
    required: bool = False  # no cell may be empty
    optional: bool = False  # the whole column may be absent

    column: str | None = None  # its name in the file, where that differs
    columns: tuple[str | None, ...] = ()  # in a wide file, its column for each visit
    missing: Codes = ()  # codes that stand for an empty cell
    recode: dict[Code, Code] = {}
    scale: float = 1.0  # the file's value times `scale`, plus `offset`, is in `unit`
    offset: float = 0.0

    title: str | None = None
    unit: str | None = None
    group: str | None = None

    @pydantic.model_validator(mode="after")
    def _is_number_or_category(self) -> "Feature":
        if (self.range is None) == (self.categories is None):
            raise ValueError("give either `range` or `categories`")
        if any(low >= high for low, high in filter(None, (self.range, self.usual))):
            raise ValueError("a range is [low, high], with low below high")
        if self.categories is not None and not 0 < len(self.categories) == len(set(self.categories)):
            raise ValueError("list at least one category, and each only once")
        if self.columns and not self.per_visit:
            raise ValueError("`columns` names a column per visit, so it needs `per_visit: true`")
        if self.scale == 0:
            raise ValueError("`scale` cannot be 0")
        return self


class Schema(Strict):
    """The columns of a file."""

    public: bool = False
    id: str | None = None
    one_row_per_patient: bool = False  # without an `id`, only the user can say so
    site: str | None = None
    time: str | None = None
    max_visits: Annotated[int, pydantic.Field(gt=0, le=LIMITS["visits"])] | None = None
    label: str | None = None
    classes: tuple[Code, ...] = ()
    label_range: tuple[float, float] | None = None  # in place of `classes`, for a continuous outcome
    follow_up: str | None = None  # or the time to the event, which `label` marks with 1, or to censoring
    horizons: Annotated[tuple[pydantic.PositiveFloat, ...], pydantic.Field(max_length=MOST_HORIZONS)] = ()
    landmark: float | None = None  # the model sees only visits before it, and follow-up counts from it
    split: str | None = None  # a column that says `train` or `test`
    features: dict[str, Feature] = {}

    visit_times: tuple[float, ...] = ()  # in a wide file, the time of each visit; by default 1, 2, ...
    time_columns: tuple[str, ...] = ()  # or the columns that hold those times or dates

    missing: Codes = ()  # codes that stand for an empty cell in the label and in every feature
    recode: dict[str, dict[Code, Code]] = {}  # by column, for the site, time, label, follow-up and split
    decimal: Literal[".", ","] | None = None  # only needed where a number such as 1,234 reads both ways
    date_format: str | None = None  # likewise for 01/02/2024
    sheet: str | None = None
    member: str | None = None  # of a zip archive
    encoding: str | None = None

    where: dict[str, dict[Literal["not"], Codes] | Codes] = {}  # by column, the values whose rows are kept
    keep: Literal["first", "last"] | None = None  # of a patient's several rows, in the order of the file

    @property
    def wide_visits(self) -> int:
        """How many visits a row of the file holds side by side, or 0 if it is not wide."""
        return max((len(feature.columns) for feature in self.features.values()), default=0)

    @property
    def rows_are_visits(self) -> bool:
        return bool(self.time) and not self.wide_visits

    # A checked table may have these three columns where the file does not.

    @property
    def site_column(self) -> str:
        return self.site or "_site"

    @property
    def time_column(self) -> str | None:
        return self.time or ("_time" if self.wide_visits else None)

    @property
    def patient_column(self) -> str | None:
        return self.id or ("_patient" if self.wide_visits else None)

    @pydantic.model_validator(mode="after")
    def _has_distinct_roles(self) -> "Schema":
        roles = [name for name in (self.site, self.time, self.label, self.follow_up, self.split) if name]
        if len({*roles, self.id}) <= len(roles):
            raise ValueError("`id`, `site`, `time`, `label`, `follow_up` and `split` must all differ")
        for name in (self.id, self.site, self.label, self.follow_up, self.split):
            if name in self.features:
                raise ValueError(
                    f"'{name}' is the id, site, outcome or split, so it cannot also be a feature"
                )
        for name in self.recode:
            if name not in roles:
                raise ValueError(f"`recode` cannot apply to '{name}'. {suggestion(name, roles)}")
        if len(set(self.classes)) < len(self.classes):
            raise ValueError("list each class only once")
        if self.keep and not self.id:
            raise ValueError("`keep` chooses among a patient's rows, so name the `id` column")
        if self.one_row_per_patient and self.rows_are_visits:
            raise ValueError("with `time`, rows are visits, so leave out `one_row_per_patient`")
        return self

    @pydantic.model_validator(mode="after")
    def _has_one_outcome(self) -> "Schema":
        if sum(map(bool, (self.classes, self.label_range, self.follow_up))) > 1:
            raise ValueError("give only one of `classes`, `label_range` and `follow_up`")
        if self.label_range and self.label_range[0] >= self.label_range[1]:
            raise ValueError("`label_range` is [low, high], with low below high")
        if bool(self.follow_up) != bool(self.horizons):
            raise ValueError("`follow_up` and `horizons`, the times at which risks are wanted, go together")
        if list(self.horizons) != sorted(set(self.horizons)):
            raise ValueError("`horizons` must increase")
        if self.follow_up and self.time_column and self.landmark is None:
            raise ValueError(
                "later visits would give the outcome away, so give a `landmark`: the model sees only "
                "the visits before that time, and predicts from there"
            )
        return self

    @pydantic.field_validator("features", "recode", mode="before")
    @classmethod
    def _without_null(cls, by_column: Any) -> Any:
        """With `null`, a config drops what the one that it extends says about a column."""
        if by_column is None:
            return {}
        if not isinstance(by_column, Mapping):
            return by_column
        return {name: value for name, value in by_column.items() if value is not None}

    @pydantic.field_validator("encoding")
    @classmethod
    def _is_a_text_encoding(cls, name: str | None) -> str | None:
        try:
            "a".encode(name or "utf-8")
        except LookupError:
            raise ValueError(f"unknown encoding '{name}'. Try one such as cp1251, cp1250 or gbk") from None
        return name

    @pydantic.field_validator("date_format")
    @classmethod
    def _is_a_date_format(cls, pattern: str | None) -> str | None:
        try:
            with contextlib.suppress(ValueError):  # the empty text is no date
                time.strptime("", pattern or "")
        except re.error:
            raise ValueError("it has a part twice. The month is %m, and the minute %M") from None
        return pattern

    @pydantic.model_validator(mode="after")
    def _has_consistent_visits(self) -> "Schema":
        lengths = {len(feature.columns) for feature in self.features.values() if feature.per_visit}
        lengths |= {len(times) for times in (self.visit_times, self.time_columns) if times}
        if lengths - {self.wide_visits}:
            raise ValueError(
                "in a wide file, the `columns` of every per-visit feature, and `visit_times` or "
                "`time_columns`, need one entry per visit (null where a feature was not measured)"
            )
        if list(self.visit_times) != sorted(set(self.visit_times)):
            raise ValueError("`visit_times` must increase")
        if self.landmark is not None and not (self.time_column or self.follow_up):
            raise ValueError("`landmark` is a time, so it needs visits or `follow_up`")
        times = self.features[self.time].categories if self.time in self.features else None
        if not all(re.fullmatch(r"-?\d+(\.\d+)?", each) for each in times or ()):
            raise ValueError(
                f"'{self.time}' is the time, so its categories must be numbers. For words, give the "
                f"feature another name and `column: {self.time}`"
            )
        if self.time and not self.patient_column:
            raise ValueError("with `time`, rows are visits: name the `id` column that says whose they are")
        return self
