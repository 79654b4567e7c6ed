"""What every method has: its settings, what it spends, its TFF process and its first state.

TensorFlow is imported only to build something, so that a config and its epsilon are checked without it.
"""

from __future__ import annotations

import abc
import dataclasses
import functools
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from privacy.account import Spend
from privacy.budget import Allowance, Budget, Schedule
from privacy.policy import Noise, Policy, Unit
from tff_health import plugins
from tff_health.config import Config, Plan, Settings
from tff_health.data import splits
from tff_health.data.encoding import Encoding
from tff_health.data.patients import Patients
from tff_health.data.preprocessing import uses_exact_data
from tff_health.data.statistics import Statistics, Survey, Total
from tff_health.data.task import Task
from tff_health.errors import UserError
from tff_health.outcomes import LabelTotals
from tff_health.strict import merged

if TYPE_CHECKING:
    import tensorflow_federated as tff

    from privacy.aggregators import SecureSumFactory
    from privacy.clipping import Network
    from tff_health.methods.processes import State
    from tff_health.models.trained import TrainedModel
    from tff_health.runtime import MapReduceRound
    from tff_health.runtime.rounds import Course

Made = TypeVar("Made")
COMPILING = threading.RLock()  # TFF and Keras trace on one thread at a time

_INPUTS = {"model", "missing_flags", "imputation", "scaling", "start_from", "start_from_other_patients"}
_LOSS = {"calibrated", "class_weighting", "logit_adjustment"}
_SERVER = {"rounds", "server_optimizer", "server_learning_rate", "decay", "averaging", "gate_shrinkage"}


class Roster(NamedTuple):
    """The sites of a run."""

    names: Sequence[str]
    is_public: bool = True  # and not read from the data
    sizes: Mapping[str, int] | None = None  # stated ones, never counted from the data
    largest_site: int = 0  # a public bound on its patients, where sites cannot trust the statistics


class EarlierModel(NamedTuple):
    """What `start_from` takes from a release."""

    build: Callable[[], Any]  # a Keras model that gives logits, with the release's weights
    encoding: Encoding
    labels: LabelTotals
    privacy: Mapping[str, Any] | None  # its statement


class Method(abc.ABC):
    """A row of the results. All that it holds is public, and it compiles each process once.

    The first line of a subclass's docstring describes it in reports.

    Args:
        name: Of the method itself, or of a variant in `config`.
        config: The run's.
        task: The one that `config` names.
        roster: The sites that may take part.
        earlier: What the setting `start_from` names.
    """

    follows: ClassVar[str | None] = None  # whose plans it takes, unless the config gives it its own
    fixed: ClassVar[Mapping[str, Any]] = {}  # settings that it does not let a config change
    unit: ClassVar[Unit | None] = None  # whom its noise protects
    noise: ClassVar[Noise | None] = None  # who adds that noise
    plain_steps: ClassVar[Mapping[str, Any]] = {}  # settings under which an audit can read its noised sums
    is_federated: ClassVar[bool] = True  # sites send updates, so it can run across hospitals
    has_one_model: ClassVar[bool] = True  # for all sites, which can be saved and attacked
    base: Method | None = None  # the row whose trials its own start from

    def __init__(
        self, name: str, config: Config, task: Task, roster: Roster, earlier: EarlierModel | None = None
    ) -> None:
        self.name, self.config, self.task, self.roster, self.earlier = name, config, task, roster, earlier
        self.plans, self.privacy = self.plans_in(config, name), config.privacy_of(name)
        self.survey, self.outcome = Survey(task.layout), task.layout.outcome
        self._made: dict[Any, Any] = {}
        for settings in self.plans:
            self.validate(settings)
        self.policy = self.declare()
        if self.unit and self._own_training_code:
            self.policy = self.inspect(self.policy)

    # Its settings.

    @classmethod
    def plans_in(cls, config: Config, name: str) -> tuple[Plan, ...]:
        return config.plans_of(name, follows=cls.follows, fixed=cls.fixed)

    @classmethod
    def uses(cls, settings: Settings) -> set[str]:
        """The keys that make a difference, under these settings. Setting any other is refused."""
        keys = _INPUTS | _LOSS | _SERVER | ({"privacy"} if cls.unit else {"tolerance"})
        keys |= {"participation", "faulty_sites"} if cls.is_federated else set()
        return keys if _is_built_in(cls) else keys | {"args"}

    @classmethod
    def builds_on(cls, config: Config, name: str, featured: str) -> str | None:
        """The name of its `base`. `featured` is the row that is released, or else the first shared model."""
        return None

    def validate(self, settings: Settings) -> None:
        """Refuses a plan that is unsound or cannot work, before any patient is touched."""
        model, has_visits = settings.model, bool(self.task.layout.visits)
        widths = (*model.hidden, model.static_units * has_visits)
        if model.normalization == "layer" and not model.name and {1, 2} & set(widths):
            raise UserError(
                f"{self.name}: layer normalisation erases a layer of 1 or 2 units, since it fixes their "
                "mean and spread. Widen the layer, or set `model.normalization: none`."
            )
        if self.unit and model.normalization == "batch" and not model.name:
            self.network(self.plans.index(settings)).require_separate_patients()
        if strangers := set(settings.faulty_sites or ()) - set(self.roster.names):
            raise UserError(f"{self.name}: faulty_sites: there is no site '{min(strangers)}'")

    def changed(self, settings: Mapping[str, Any]) -> Method:
        """The same method, with these settings in every plan."""
        variant = {
            "method": self.config.method_of(self.name),
            **merged(self.config.stated_for(self.name), settings),
        }
        config = Config.parse(merged(self.config.resolved(), {"variants": {self.name: variant}}))
        return type(self)(self.name, config, self.task, self.roster, self.earlier)

    def plan_for(self, patients: float) -> int:
        return max(sum(plan.from_patients <= patients for plan in self.plans) - 1, 0)

    def settings(self, statistics: Statistics) -> Settings:
        return self.plans[self.plan_for(statistics.patients)]

    # What it spends.

    @property
    def adds_noise(self) -> bool:
        """So that one training says little of the next."""
        return self.unit is not None or bool(self.base and self.base.adds_noise)

    def schedule(self, settings: Settings) -> Schedule:
        """The noised uses of a patient's data under one plan. Only a private method is asked."""
        raise NotImplementedError(f"{self.name} protects a {self.unit}, so it needs a `schedule`")

    def declare(self) -> Policy:
        """The facts that its guarantee rests on, as far as the config shows them."""
        schema, plans = self.task.schema, self.plans
        return Policy(
            name=self.name,
            unit=self.unit,
            noise=self.noise,
            training_noises=(self.noise,) if self.noise else (),
            colluders=self.privacy.colluders if self.noise == "shared" else 0,
            schema_is_public=schema.public,
            patient_is="id" if schema.id else "one_row_per_patient" if schema.one_row_per_patient else None,
            roster_is_public=self.roster.is_public,
            own_code=(*plugins.own_code_in(self.config.task), *self._own_training_code),
            seeded_noise=self.privacy.seeded_noise,
            uses_exact_data=any(map(uses_exact_data, plans)),
            starts_from_exact_model=self.earlier is not None and self.earlier.privacy is None,
            has_absent_sites=any(plan.participation < 1 for plan in plans),
            has_faulty_sites=any(plan.faulty_sites for plan in plans),
        )

    def inspect(self, policy: Policy) -> Policy:
        """`policy`, with what shows only once a researcher's code is built."""
        from privacy import site_state

        with site_state.unnoised_names() as names:
            for plan, settings in enumerate(self.plans):
                self.network(plan).require_separate_patients()
                self._process(plan, settings.from_patients, policy.roster_size(len(self.roster.names)))
        return dataclasses.replace(policy, unnoised_state=tuple(sorted(names)))

    @functools.cached_property
    def budget(self) -> Budget | None:
        if self.unit is None:
            return None
        releases_statistics = self.unit == "patient" and not any(map(uses_exact_data, self.plans))
        earlier = self.earlier_privacy
        return Budget(
            earlier=Spend(earlier["epsilon"], earlier["delta"]) if earlier else Spend(0.0, 0.0),
            menu=tuple(map(self.schedule, self.plans)),
            statistics_share=self.privacy.statistics_share if releases_statistics else 0,
            **self.privacy.model_dump(include={"epsilon", "delta", "accountant", "noise_multiplier", "halt"}),
        )

    def spend_as(self, budget: Budget) -> None:
        """Takes the noise and the rounds of `budget`, in place of those that it had calibrated."""
        self.budget = budget
        self._made.clear()

    def allowance(self, plan: int) -> Allowance:
        return self.budget.allowances[plan] if self.budget else Allowance(0.0, self.plans[plan].rounds)

    @property
    def earlier_privacy(self) -> Mapping[str, Any] | None:
        """The statement of the release that it starts from, if that was spent on the same patients."""
        return self.earlier.privacy if self.earlier and self._shares_patients_with_earlier else None

    # Who trains, and on what.

    def trials(self, patients: Patients) -> list[splits.Trial]:
        """The models that are scored."""
        folds = splits.folds(self.config, patients)
        return [splits.Trial(self.name, fold, seed) for seed in self.config.seed_numbers for fold in folds]

    def parties(
        self, patients: Patients, split: splits.Split, cores: int
    ) -> tuple[dict[str, np.ndarray], int]:
        """In a simulation: the rows that each party trains on, and how many sites they all stand for."""
        by_site = splits.grouped(split.train, patients.sites[split.train], len(patients.roster))
        return {patients.roster[site]: by_site[site] for site in split.sites}, len(split.sites)

    def statistics_multiplier(self, stage: int) -> float:
        event = self.budget.statistics if self.budget else None
        return event.noise_multiplier / self.survey.shares[stage] ** 0.5 if event else 0.0

    def statistics_at_site(self, patients: Patients, earlier: Sequence[Total]) -> np.ndarray:
        """One site's part of the next stage of the statistics, before any noise."""
        return self.survey.at_site(patients, earlier)

    def public_size(self, site: str, own_statistics: Sequence[Total]) -> int:
        """The size that a site may show, which weighs its update."""
        return max(round(self.survey.site_size(own_statistics)), 1 if self.unit else 0)

    # Its process.

    @abc.abstractmethod
    def process(self, plan: int, secure_sum: SecureSumFactory, sites: int) -> tff.templates.MeasuredProcess:
        """Its `next` takes a `State` at the server and a `SiteData` at each site.

        Args:
            plan: Which of `plans`.
            secure_sum: One that is sized for the run.
            sites: How many take part at the start.
        """

    @abc.abstractmethod
    def passes_per_round(self, settings: Settings) -> float:
        """How many gradients a round computes for each patient, on average."""

    def secure_sum(self, plan: int, patients: float) -> SecureSumFactory:
        """For at most about this many patients."""
        from tff_health.methods.processes import aggregators

        return aggregators.secure_sum_of_updates(self.policy.roster_size(len(self.roster.names)))

    def initialize(self, statistics: Statistics, sites: int, seed: int) -> State:
        """The first state: the process's own, with this seed's weights and this cohort's public constants."""
        from tff_health.runtime.context import run_local

        plan = self.plan_for(statistics.patients)
        with COMPILING:
            state = run_local(self._process(plan, _most_patients(statistics), sites).initialize)
        weights = self.once(("weights", plan, seed), lambda: self._initial_weights(plan, seed))
        return state._replace(
            model=state.model._replace(weights=weights, average=weights),
            loss=self.outcome.loss(self._labels(statistics), self.plans[plan]),
        )

    def replayed(self, first: State, last: State, site_size: int) -> State:
        """For an audit: the `first` weights and clip again after `last`, for sites of one public size."""
        return first._replace(model=first.model._replace(round=last.model.round))

    def round(self, statistics: Statistics, sites: int) -> MapReduceRound:
        """A round of the process, compiled.

        Args:
            statistics: Of the cohort.
            sites: How many take part at the start.
        """
        return self._round(self.plan_for(statistics.patients), _most_patients(statistics), sites)

    def build(self, patients: float, sites: int) -> None:
        """Compiles the round that a cohort of about this size will need, which checks its types."""
        self._round(
            self.plan_for(patients), patients, self.policy.roster_size(sites) if self.is_federated else 1
        )

    def course(self, statistics: Statistics) -> Course:
        from tff_health.runtime.rounds import Course

        plan, budget = self.plan_for(statistics.patients), self.budget
        if budget is None:
            return Course(self.name, self.plans[plan].rounds, self.plans[plan].tolerance)
        spent_after = None if self.policy.no_epsilon else budget.spent_after
        return Course(self.name, self.allowance(plan).rounds, spent_after=spent_after)

    def _round(self, plan: int, patients: float, sites: int) -> MapReduceRound:
        from tff_health.runtime import MapReduceRound

        process = self._process(plan, patients, sites)
        return self.once(process, lambda: MapReduceRound(process.next))

    # Its model.

    def network(self, plan: int) -> Network:
        from privacy.clipping import network_for

        return self.once(("network", plan), lambda: network_for(lambda: self._keras_model(plan, seed=0)))

    def parameters(self, patients: float) -> int:
        return self.network(self.plan_for(patients)).size

    def encoding(self, statistics: Statistics) -> Encoding:
        if self.earlier:
            return self.earlier.encoding
        return statistics.encoding(missing_flags=self.settings(statistics).missing_flags)

    def model(self, statistics: Statistics, weights: np.ndarray, moments: np.ndarray) -> TrainedModel:
        from tff_health.models.trained import TrainedModel, compiled_logits

        plan, labels = self.plan_for(statistics.patients), self._labels(statistics)
        return TrainedModel(
            network=self.network(plan),
            weights=weights,
            moments=moments,
            encoding=self.encoding(statistics),
            outcome=self.outcome,
            labels=labels,
            loss=self.outcome.loss(labels, self.plans[plan]),
            link=self.outcome.link(labels, self.plans[plan]),
            logits=self.once(
                ("logits", plan), lambda: compiled_logits(self.network(plan), apart=bool(self.unit))
            ),
        )

    def once(self, key: Any, make: Callable[[], Made]) -> Made:
        if key not in self._made:
            with COMPILING:
                if key not in self._made:
                    self._made[key] = make()
        return self._made[key]

    def _process(self, plan: int, patients: float, sites: int) -> tff.templates.MeasuredProcess:
        secure_sum = self.secure_sum(plan, patients)
        return self.once(("process", plan, secure_sum, sites), lambda: self.process(plan, secure_sum, sites))

    def _keras_model(self, plan: int, seed: int) -> Any:
        from tff_health.models.architectures import build_model

        if self.earlier:
            return self.earlier.build()
        settings = self.plans[plan]
        return build_model(
            self.survey.columns.shape(missing_flags=settings.missing_flags), settings.model, seed
        )

    def _initial_weights(self, plan: int, seed: int) -> np.ndarray:
        from privacy.clipping.network import flattened

        if seed == 0:
            return self.network(plan).initial_weights
        return flattened(self._keras_model(plan, seed).trainable_weights)

    def _labels(self, statistics: Statistics) -> LabelTotals:
        """An earlier model's logits are relative to the labels that it started from."""
        return self.earlier.labels if self.earlier else statistics.labels

    @property
    def _shares_patients_with_earlier(self) -> bool:
        return self.earlier is not None and not all(plan.start_from_other_patients for plan in self.plans)

    @property
    def _own_training_code(self) -> list[str]:
        """The names of a researcher's code that runs in a round."""
        named = [(plan.model.name, plan.client_update, plan.aggregator) for plan in self.plans]
        return plugins.own_code_in([self.config.method_of(self.name), named])


def _most_patients(statistics: Statistics) -> float:
    return statistics.patients + 20 * statistics.patients_stddev


def _is_built_in(kind: type) -> bool:
    return kind.__module__.startswith(f"{__package__}.")
