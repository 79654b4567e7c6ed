"""How one model is trained. docs/configs.md describes each key."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from tff_health.strict import Strict

Share = Annotated[float, Field(gt=0, le=1)]
Rate = Annotated[float, Field(ge=0, lt=1)]
Optimizer = Literal["sgd", "momentum", "adam", "yogi", "adagrad"]
Entry = str | dict[str, Any]  # a name, or {name: ..., its arguments}


class Privacy(Strict):
    epsilon: Annotated[float, Field(ge=0.01, le=100)] = 1.0
    delta: Annotated[float, Field(ge=1e-12, le=0.01)] = 1e-5
    accountant: Literal["pld", "renyi"] = "pld"
    noise_multiplier: PositiveFloat | None = None
    halt: bool = True
    colluders: NonNegativeInt = 1
    statistics_share: Annotated[float, Field(ge=0.001, le=0.5)] = 0.05
    seeded_noise: bool = False


class ModelSettings(Strict):
    name: str | None = None  # package.module:function, for a researcher's own
    args: dict[str, Any] = {}
    hidden: tuple[PositiveInt, ...] = (64, 32)
    activation: Literal["relu", "tanh", "elu", "gelu", "swish"] = "relu"
    normalization: Literal["none", "layer", "batch"] = "layer"
    dropout: Rate = 0.0
    soft_steps: NonNegativeInt = 0
    curves: NonNegativeInt = 0
    gates: bool = False
    temperature: bool = False
    static_units: NonNegativeInt = 64
    lstm_units: NonNegativeInt = 128
    lstm_dropout: Rate = 0.0


class Settings(Strict):
    model: ModelSettings = ModelSettings()
    missing_flags: bool = True
    imputation: Literal["constant", "mice"] = "constant"
    scaling: Literal["shared", "local"] = "shared"

    rounds: Annotated[int, Field(ge=1, le=100_000)] = 20
    tolerance: PositiveFloat | None = None
    sampling_rate: Share | None = 0.1
    local_steps: PositiveInt = 1
    local_epochs: PositiveFloat = 1
    batch_size: PositiveInt = 32
    optimizer: Optimizer = "sgd"
    learning_rate: PositiveFloat = 0.1
    mu: NonNegativeFloat = 0.01

    server_optimizer: Optimizer = "sgd"
    server_learning_rate: PositiveFloat = 1.0
    decay: bool = False
    averaging: Annotated[float, Field(ge=0, le=1)] = 0.0

    gate_shrinkage: NonNegativeFloat = 0.0
    clip: PositiveFloat = 1.0
    clip_quantile: Annotated[float, Field(gt=0, lt=1)] | None = 0.5
    unbiased_share: Annotated[float, Field(ge=0, le=1)] = 1.0
    calibrated: bool = True
    class_weighting: Annotated[float, Field(ge=0, le=1)] = 0.0
    logit_adjustment: NonNegativeFloat = 0.0

    aggregator: Entry | list[Entry] | None = None
    top_k: Share | None = None
    error_feedback: bool = False
    shared_mask: Share | None = None

    client_update: Entry | None = None
    args: dict[str, Any] = {}  # for a researcher's own method
    adapts: str | None = None  # the row that `personalized` starts from
    start_from: str | None = None
    start_from_other_patients: bool = False

    participation: Share = 1.0
    faulty_sites: dict[str, Literal["flip", "negate"] | float] | None = None  # a number scales its update


class Plan(Settings):
    """The settings for cohorts of at least `from_patients`."""

    from_patients: NonNegativeInt = 0
