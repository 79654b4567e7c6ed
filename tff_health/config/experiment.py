"""A whole experiment: the task, the methods and how they are evaluated."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import pydantic
from pydantic import Field, NonNegativeInt, PositiveInt

from tff_health.config.deployment import NetworkSettings
from tff_health.config.settings import Plan, Privacy, Rate, Settings
from tff_health.spelling import code_of
from tff_health.strict import merged

_SMALL_COHORT = 10_000


class VariantSettings(Settings):
    method: str
    privacy: Privacy = Privacy()


class Config(Settings):
    """Training settings given here hold for every method, whatever its plans say."""

    task: str
    options: dict[str, Any] = {}
    schema_: dict[str, Any] = Field({}, alias="schema")
    data: Annotated[str, pydantic.AfterValidator(os.path.expanduser)] | None = None
    sites: list[str] | dict[str, PositiveInt] | None = None
    drafted_sites: bool = False  # they were listed from the rows, so they count as not stated

    methods: Annotated[list[str], Field(min_length=1)]
    variants: dict[str, VariantSettings] = {}
    plans: dict[str, Annotated[list[Plan], Field(min_length=1, max_length=8)]] = {}
    release: str | None = None
    baseline: str | None = None
    privacy: Privacy = Privacy()

    protocol: Literal["hold-out", "k-fold", "leave-one-site-out", "given"] = "hold-out"
    stratify: bool = False
    folds: Annotated[int, Field(ge=2, le=100)] = 5
    test_fraction: Annotated[float, Field(gt=0, lt=1)] = 0.2
    validation_fraction: Rate = 0.05
    seeds: Annotated[int, Field(ge=1, le=1000)] | None = None
    first_seed: NonNegativeInt = 0
    groups: list[str] | dict[str, list[float] | None] | None = None
    thresholds: list[Annotated[float, Field(gt=0, lt=1)]] = []
    merge_sites: bool = True
    explain: bool = True
    estimate: bool = False

    network: NetworkSettings | None = None

    @pydantic.model_validator(mode="after")
    def _is_consistent(self) -> "Config":
        for name in self.variants:
            if not re.fullmatch(r"\w[\w.+-]{0,60}", name):
                raise ValueError(f"variants: '{name}' names a folder, so use letters, digits and - _ . +")
        if len(set(self.methods)) < len(self.methods):
            raise ValueError("methods: a method is listed twice")
        if len(set(map(code_of, self.sites or ()))) < len(self.sites or ()):
            raise ValueError("sites: a site is listed twice. Letter case and spacing do not tell sites apart")
        if self.protocol == "hold-out" and self.test_fraction + self.validation_fraction >= 1:
            raise ValueError("test_fraction and validation_fraction leave no patients to train on")
        return self

    def method_of(self, name: str) -> str:
        """`name` is a row of the results: a variant, or a method itself."""
        return self.variants[name].method if name in self.variants else name

    def privacy_of(self, name: str) -> Privacy:
        return Privacy.parse(merged(self.privacy.model_dump(), self.stated_for(name).get("privacy", {})))

    def plans_of(self, name: str, *, follows: str | None, fixed: Mapping[str, Any]) -> tuple[Plan, ...]:
        """Smallest cohorts first. A plan, the config's own settings, the variant's: the last word wins.

        Args:
            name: A row of the results.
            follows: Whose plans it takes, unless it or its method has its own.
            fixed: Settings that nothing can change.
        """
        own = {key: value for key, value in self.stated_for(name).items() if key != "privacy"}
        for_all = self.model_dump(exclude_unset=True, include=set(Settings.model_fields))
        changes = merged(merged(for_all, own), fixed)
        sources = (name, self.method_of(name), follows)
        plans = next((self.plans[source] for source in sources if source in self.plans), [Plan()])
        resolved = [Plan.parse(merged(plan.model_dump(), changes)) for plan in plans]
        return tuple(sorted(resolved, key=lambda plan: plan.from_patients))

    def stated_for(self, name: str) -> dict[str, Any]:
        """The settings that a variant states itself."""
        variant = self.variants.get(name)
        return variant.model_dump(exclude_unset=True, exclude={"method"}) if variant else {}

    def for_cohort(self, patients: int) -> "Config":
        """With the number of seeds settled. On few patients, trainings are cheap and differ much."""
        several = 3 if self.protocol in ("k-fold", "leave-one-site-out") else 5
        return self.model_copy(update={"seeds": self.seeds or (several if patients < _SMALL_COHORT else 1)})

    @property
    def seed_numbers(self) -> range:
        return range(self.first_seed, self.first_seed + (self.seeds or 1))

    @property
    def compared_with(self) -> str:
        return self.baseline if self.baseline and self.baseline in self.methods else self.methods[0]

    def resolved(self) -> dict[str, Any]:
        """As plain values, from which `Config.parse` makes the same config."""
        own = set(type(self).model_fields) - set(Settings.model_fields) - {"variants", "plans"}
        return merged(
            self.model_dump(mode="json", by_alias=True, include=own),
            self.model_dump(mode="json", by_alias=True, exclude_unset=True),
        )
