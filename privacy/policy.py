"""What may run and what may be released. A simulation, a deployment and an audit all ask here."""

import dataclasses
import math
from typing import Literal

from privacy import PrivacyError
from privacy.party import Party, minimum_roster, noise_share

Unit = Literal["patient", "site"]
Noise = Literal["shared", "local", "server"]

_STAND_IN_SITES = 20  # for each colluder
_TRUSTS = {"shared": "the secure sum, and all but {colluders} of the sites", "server": "the server"}
_UNSTATED_ROSTER = (
    "its noise follows the sites that the data names, which gives away a patient who is alone at one. "
    "List your protocol's in the config, as `sites: [NAME, ...]`, without `drafted_sites`"
)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Policy:
    """The facts about one method that its guarantee rests on, and what follows from them."""

    name: str
    unit: Unit | None  # whom the noise protects
    noise: Noise | None  # who adds it to the statistics and to held-out scores
    training_noises: tuple[Noise, ...] = ()  # who adds it in training, under any plan
    colluders: int = 0  # how many sites may take their shares back out

    schema_is_public: bool = True
    patient_is: Literal["id", "one_row_per_patient"] | None = "id"  # what tells patients apart
    roster_is_public: bool = True

    own_code: tuple[str, ...] = ()  # a researcher's, which is taken on their word
    undeclared: str | None = None  # why the aggregator has no guarantee
    failed_checks: tuple[str, ...] = ()  # of the aggregator
    unnoised_state: tuple[str, ...] = ()  # what a site keeps between rounds before its noise is complete

    seeded_noise: bool = False
    uses_exact_data: bool = False
    starts_from_exact_model: bool = False
    has_absent_sites: bool = False
    has_faulty_sites: bool = False

    @property
    def no_epsilon(self) -> str | None:
        """Why not even a nominal epsilon can be worked out for a private method, if none can."""
        if self.unit is None:
            return None
        if self.failed_checks:
            return f"its aggregator fails `check-aggregator` on {', '.join(self.failed_checks)}"
        if self.unnoised_state:
            return (
                f"a site keeps `{self.unnoised_state[0]}` before its noise is complete, "
                "which carries a patient's influence into later rounds"
            )
        return self.undeclared

    @property
    def no_guarantee(self) -> str | None:
        """Why the epsilon of a private method is no guarantee, if it is not."""
        if self.unit is None or self.no_epsilon:
            return self.no_epsilon
        reasons = {
            "MICE, local z-scores and the exact counts behind them use patients outside the budget": (
                self.uses_exact_data
            ),
            "seeded noise can be recomputed and taken out": self.seeded_noise,
            "it starts from a model that was trained without a guarantee": self.starts_from_exact_model,
            "faulty sites do not keep to the clip": self.has_faulty_sites,
            _UNSTATED_ROSTER: not (self.roster_is_public or self.has_stand_in_roster),
        }
        return next((reason for reason, holds in reasons.items() if holds), None)

    @property
    def may_release(self) -> bool:
        return self.unit == "patient" and not self.no_guarantee

    @property
    def exposure(self) -> str | None:
        """Why patients have no guarantee against a coordinator, if they have none."""
        if self.unit is None:
            return "it adds no noise"
        if self.unit == "site" or "server" in self.training_noises:
            return "the coordinator sees its sums before they are noised"
        return self.no_guarantee

    @property
    def trusts(self) -> str:
        parties = dict.fromkeys([*self.training_noises, self.noise])
        trusted = [_TRUSTS[each].format(colluders=self.colluders) for each in parties if each in _TRUSTS]
        return "; ".join(trusted) or "nobody"

    @property
    def has_stand_in_roster(self) -> bool:
        """Under an exact sum, the roster only sizes the noise, so a constant can take its place."""
        only_sizes_the_noise = self.noise == "shared" and "local" not in self.training_noises
        needs_real_sites = (
            self.undeclared or self.seeded_noise or self.has_absent_sites or self.has_faulty_sites
        )
        return only_sizes_the_noise and not (self.roster_is_public or needs_real_sites)

    def roster_size(self, sites: int) -> int:
        """Among how many the noise is shared, where this many sites train."""
        return _STAND_IN_SITES * max(self.colluders, 1) if self.has_stand_in_roster else sites

    @property
    def minimum_roster(self) -> int:
        return minimum_roster(self.colluders) if self.noise == "shared" else 1

    def stddev_at(self, site: Party, multiplier: float) -> float:
        """Of the noise that `site` adds to the statistics or to held-out scores."""
        return multiplier * math.sqrt(site.noise_share(self.colluders) if self.noise == "shared" else 1)

    def stddev_of_total(self, sites: int, multiplier: float) -> float:
        """Of that noise, summed over a roster of this many sites."""
        share = noise_share(sites, self.colluders) if self.noise == "shared" else 1
        return multiplier * math.sqrt(sites * share)

    def seed(self, trial: str) -> str | None:
        """None, which means the operating system's entropy, whenever there is a guarantee to keep."""
        return None if self.unit and not self.seeded_noise else trial

    def preflight(self, training_sites: int, *, for_release: bool) -> None:
        """Refuses a method that must not touch patients."""
        if self.unit is None:
            return
        if not self.schema_is_public:
            raise PrivacyError(
                f"{self.name} is private, but the schema may have been drafted from the patients. "
                "Check that its ranges, its categories and any listed sites come from a codebook or a "
                "protocol, then set `public: true`."
            )
        if self.unit == "patient" and not self.patient_is:
            raise PrivacyError(
                f"{self.name} protects each patient, so it must know which rows are whose. Name the column "
                "as `schema.id` or, if no patient has two rows, set `schema.one_row_per_patient: true`."
            )
        if self.roster_size(training_sites) < self.minimum_roster:
            raise PrivacyError(
                f"{self.name} shares its noise among at least {self.minimum_roster} sites, but "
                f"{training_sites} would train. Use fedavg-dp, which adds the full noise at each site."
            )
        if for_release and self.no_guarantee == _UNSTATED_ROSTER:
            raise PrivacyError(f"{self.name} cannot be released: {_UNSTATED_ROSTER}.")
