"""The runner's parameters and their defaults."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from ledger.runners.nets.settings import StrictSettings

NETWORK_DEFAULTS: dict[str, dict[str, Any]] = {
    "conv28": {
        "channels": [32, 64],
        "gains": [0.6, 0.6, 1.5],
        "rates": [0.005, 0.005, 0.005],
        "inference_iterations": 30,
        "training_iterations": 12,
        "schedule_epochs": None,
    },
    "conv32": {
        "channels": [128, 256, 512, 512],
        "gains": [0.5, 0.5, 0.5, 0.5, 0.5],
        "rates": [0.0625, 0.0375, 0.025, 0.02, 0.0125],
        "inference_iterations": 60,
        "training_iterations": 15,
        "schedule_epochs": 100,
    },
}

Condition = Literal["clean", "raw", "noise", "constant", "innovation", "oracle"]


class Settings(StrictSettings):
    network: Literal["conv28", "conv32"] = "conv28"
    channels: list[PositiveInt]
    gains: list[PositiveFloat]
    inference_iterations: PositiveInt
    training_iterations: PositiveInt

    estimator: Literal["positive", "negative", "centered", "random_sign"] = "positive"
    beta: PositiveFloat = 0.25
    rates: list[NonNegativeFloat]
    momentum: Annotated[float, Field(ge=0, lt=1)] = 0.9
    weight_decay: NonNegativeFloat = 3e-4
    schedule_epochs: PositiveInt | None
    """The length of a cosine from `rates` down to `final_rate`; None keeps the rates constant."""
    final_rate: NonNegativeFloat = 2e-6

    disturbance: Literal["layer_state", "update_offset"] = "layer_state"
    condition: Condition = "clean"
    ratio: NonNegativeFloat | None = None
    predictor_rate: Annotated[float, Field(gt=0, lt=2)] = 0.2

    epochs: PositiveInt = 3
    batch_size: PositiveInt = 128
    train_size: PositiveInt = 10_000
    validation_size: PositiveInt = 2_000
    validation_source: Literal["train", "test"] = "train"
    """Which of Fashion-MNIST's two parts the validation examples are drawn from."""
    mirror: bool = True
    seed: NonNegativeInt = 0
    data_seed: NonNegativeInt = 0

    precision: Literal["float32", "float64"] = "float32"
    tf32: bool = True
    """Whether a GPU's convolutions round to TF32, as they do in the authors' code."""
    compile: bool | None = None
    """Whether to compile conv28's iteration on a CPU. None: if the run is long enough to gain."""

    @property
    def wants_compiling(self) -> bool:
        is_long = self.epochs * self.train_size >= 10_000 and self.precision == "float32"
        return is_long if self.compile is None else self.compile

    @model_validator(mode="before")
    @classmethod
    def _fill_in_network_defaults(cls, params: dict[str, Any]) -> dict[str, Any]:
        # An unknown network is reported by its own field, not as six missing parameters.
        defaults = NETWORK_DEFAULTS.get(str(params.get("network")), NETWORK_DEFAULTS["conv28"])
        return defaults | params

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        for name in ("channels", "gains", "rates"):
            needed = len(NETWORK_DEFAULTS[self.network][name])
            if len(getattr(self, name)) != needed:
                raise ValueError(f"parameter {name!r} needs {needed} values for {self.network}")
        if self.condition != "clean" and self.ratio is None:
            raise ValueError(f"condition {self.condition!r} needs the parameter 'ratio'")
        if self.condition == "noise" and self.disturbance != "layer_state":
            raise ValueError("condition 'noise' exists only for the disturbance 'layer_state'")
        return self
