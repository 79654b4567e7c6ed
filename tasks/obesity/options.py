"""What a config may set under `options`."""

from typing import Literal

import pydantic

from tasks.obesity.rule import Rule
from tff_health.strict import Strict

_FEWEST_PER_SITE = 10  # on average; with fewer, the smallest sites would be empty
_THREE_CRITERIA = {"lipids": False, "high_count": 2, "very_high_count": 3}


class Options(Strict):
    screening: bool = False  # predict the same label without blood tests
    rule: Rule = Rule()

    # The synthetic cohort.
    patients: pydantic.PositiveInt = 724_115
    sites: pydantic.PositiveInt = 25
    seed: pydantic.NonNegativeInt = 0

    # `nhanes` reads what `table` does, which includes the survey's files, but has no synthetic cohort.
    source: Literal["table", "nhanes", "nfhs5"] = "table"
    state: pydantic.PositiveInt | None = None  # NFHS-5's code for the one state to keep
    fill_absent: bool = False  # generate the columns that NFHS-5 lacks

    @pydantic.model_validator(mode="after")
    def _agree(self) -> "Options":
        if self.patients < _FEWEST_PER_SITE * self.sites:
            raise ValueError(f"{self.sites} sites need at least {_FEWEST_PER_SITE * self.sites} patients")
        if self.source != "nfhs5" and (self.state or self.fill_absent):
            raise ValueError("`state` and `fill_absent` need `source: nfhs5`")
        return self

    def label_rule(self) -> Rule:
        """`rule`, which by default counts only three criteria where there are no lipids."""
        if self.source == "nfhs5" and not self.fill_absent:
            return Rule.model_validate(_THREE_CRITERIA | self.rule.model_dump(exclude_unset=True))
        return self.rule
