"""A label from the change between two measurements."""

import numpy as np
import pandas as pd
import pydantic

from tff_health.data.patients import UNLABELLED
from tff_health.data.tables.account import Account
from tff_health.data.tables.assembly import first_rows, patient_numbers
from tff_health.data.tables.impossible import TOLERATED
from tff_health.data.tables.rows import NOTE
from tff_health.data.tables.schema import Schema
from tff_health.errors import UserError
from tff_health.strict import Strict, suggestion

_AFTER = "_after"


class Change(Strict):
    """The change in the feature `of`: to the column `after`, or between two visits."""

    of: str
    cuts: tuple[float, ...] = ()  # where each class but the first begins; without any, it is continuous
    after: str | None = None
    start: float | None = None  # the time of the earlier visit; by default, the first with a value
    end: float | None = None  # the time of the later visit; by default, the last with a value
    percent: bool = False  # of the earlier value

    @pydantic.model_validator(mode="after")
    def _is_in_order(self) -> "Change":
        if list(self.cuts) != sorted(set(self.cuts)):
            raise ValueError("`cuts` must increase")
        if self.start is not None and self.end is not None and self.start >= self.end:
            raise ValueError("`start` must come before `end`")
        return self

    def check(self, schema: Schema) -> None:
        numbers = {name: feature for name, feature in schema.features.items() if feature.range}
        inputs = [feature.column or name for name, feature in schema.features.items()]
        if self.of not in numbers:
            problem = f"'{self.of}' is not a numeric feature. {suggestion(self.of, numbers)}"
        elif not schema.classes and self.percent and not schema.label_range:
            problem = "a change in percent has no bounds of its own, so give `schema.label_range`."
        elif self.cuts and not schema.classes:
            problem = f"{len(self.cuts)} `cuts` need {len(self.cuts) + 1} `classes`, and no `label_range`."
        elif schema.classes and len(self.cuts) != len(schema.classes) - 1:
            problem = f"{len(schema.classes)} classes need {len(schema.classes) - 1} `cuts`."
        elif numbers[self.of].per_visit == (self.after is not None):
            problem = "give `after` if, and only if, the feature is not per visit."
        elif self.after and (self.start, self.end) != (None, None):
            problem = "`start` and `end` are for a per-visit feature."
        elif self.after in inputs:
            problem = f"'{self.after}' gives the label away, so it cannot be a feature."
        else:
            return
        raise UserError(f"config: options.change: {problem}")

    def bounds(self, schema: Schema) -> tuple[float, float]:
        """Of a continuous change: by default, all that the feature's range allows."""
        low, high = schema.features[self.of].range or (0, 0)
        return schema.label_range or (low - high, high - low)

    def check_bounds(self, table: pd.DataFrame, schema: Schema, source: str) -> None:
        """A change outside `label_range` is an impossible value like any other."""
        (change, _), labels = self._changes(table, schema), self.labels(table, schema)
        outside = change[~np.isnan(change) & np.isnan(labels)]
        if not len(outside):
            return
        what = f"a change of {outside[0]:g} is outside `label_range`"
        if len(outside) >= TOLERATED * len(change):
            raise UserError(f"{source}: {what}, as for {len(outside):,} patients in all. Widen it.")
        Account.of(table).count_as_missing(f"the change in {self.of}", len(outside), what)

    def extended(self, schema: Schema, *, training: bool) -> Schema:
        """`schema` with the later measurement, which is coded like the earlier one."""
        if self.after is None:
            return schema
        after = schema.features[self.of].model_copy(
            update={"column": self.after, "required": False, "optional": not training}
        )
        return schema.model_copy(update={"features": {**schema.features, _AFTER: after}})

    def labels(self, table: pd.DataFrame, schema: Schema) -> np.ndarray:
        """A class or a number per patient. Whoever lacks either measurement has none."""
        change, slack = self._changes(table, schema)
        if self.cuts:
            return np.where(np.isnan(change), UNLABELLED, np.digitize(change + slack, self.cuts))
        low, high = self.bounds(schema)
        return np.where((low - slack <= change) & (change <= high + slack), change.clip(low, high), np.nan)

    def _changes(self, table: pd.DataFrame, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
        """With a bound on their rounding: values are float32, in which 4.1 - 3.1 falls just short of 1."""
        patients = patient_numbers(table, schema)
        if self.after is None:
            before, after = self._between_visits(table[self.of], table[schema.time_column], patients).T
        else:
            before, after = (
                table.reindex(columns=[self.of, _AFTER]).to_numpy(np.float64)[first_rows(patients)].T
            )
        if self.percent:
            percent = 100 * (after - before) / np.where(before == 0, np.nan, np.abs(before))
            return percent, np.full_like(after, 1e-4)
        return after - before, 1e-6 * np.maximum(np.abs(before), np.abs(after))

    def _between_visits(self, values: pd.Series, times: pd.Series, patients: np.ndarray) -> np.ndarray:
        visits = pd.DataFrame({"patient": patients, "time": times, "value": values})
        visits = visits.dropna().sort_values("time")
        early = visits if self.start is None else visits[visits.time == self.start]
        late = visits if self.end is None else visits[visits.time == self.end]
        pairs = early.groupby("patient").first().join(late.groupby("patient").last(), rsuffix="_late")
        pairs = pairs[pairs.time < pairs.time_late].reindex(range(patients.max(initial=-1) + 1))
        return pairs[["value", "value_late"]].to_numpy(np.float64)

    def seen(self, table: pd.DataFrame, schema: Schema) -> np.ndarray | None:
        """The visits that the model may see: those before the one that decides the label.

        Without `end`, that is the last with a value. For a prediction it is yet to come, so all are seen.
        """
        if self.after or (self.end is None and NOTE in table):
            return None
        times = table[schema.time_column]
        if self.end is not None:
            return (times < self.end).to_numpy()
        last = times.where(table[self.of].notna()).groupby(patient_numbers(table, schema)).transform("max")
        return (times < last).to_numpy()

    def caveats(self) -> list[str]:
        return [
            f"The label is the change in {self.of}, and the model sees its starting value. Part of the score "
            "comes from floors, ceilings and regression to the mean."
        ]
