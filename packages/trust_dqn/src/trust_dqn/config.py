"""Every setting of a run, declared once. Defaults are those of the paper's Tables 4 and 5."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, Field, NonNegativeInt, field_validator, model_validator

from fedcore.config import AnySpelling, Name, RunConfig
from trust_dqn.defense.settings import TrustSettings

IMAGE_SIZE = 32


class RewardSettings(BaseModel):
    """How the simulator teaches a controller that learns online."""

    reward_performance: float = Field(1.0, ge=0, description="Weight of the gain in accuracy.")
    reward_trust: float = Field(1.0, ge=0, description="Weight of a correct action.")
    reward_cost: float = Field(0.5, ge=0, description="Weight of a needless reduction.")
    reward_attack: float = Field(0.5, ge=0, description="Weight of the rise in attack success.")


class FederationSettings(RunConfig):
    single_valued = frozenset({"data", "trigger_position", "weights"})

    dataset: Annotated[
        Literal["cifar10", "cifar100", "mnist", "fashion-mnist", "shapes"], AnySpelling
    ] = Field(
        "cifar10",
        description="cifar10, cifar100, mnist, fashion-mnist, or shapes: generated, and offline.",
    )
    data: Path | None = Field(
        None,
        description="A local copy: the official archive's folder, or train/<class>/ and "
        "test/<class>/ image folders. For cifar10, also read from TRUST_DQN_DATA.",
    )
    model: Name = Field(
        "cnn", description="cnn (the paper's), or resnet: BatchNorm and global pooling."
    )
    rounds: int = Field(50, ge=1, le=100_000, description="Rounds of training.")
    eval_every: int = Field(5, ge=1, description="Rounds between tests; the last 5 always count.")
    clients: int = Field(10, ge=1, le=100_000, description="Clients in the federation.")
    participation: float = Field(0.5, gt=0, le=1, description="Share of clients in each round.")
    alpha: float = Field(0.5, ge=1e-3, le=1e6, description="Dirichlet alpha: lower is more skewed.")
    validation_size: int = Field(500, ge=1, description="Training images kept by the server.")
    batch_size: int = Field(32, ge=1, description="Images in a client's SGD step.")
    lr: float = Field(0.01, gt=0, description="The clients' learning rate.")
    local_epochs: int = Field(1, ge=1, le=1000, description="Passes over a client's images.")
    attack: Name = Field(
        "backdoor",
        description="none, backdoor, dba, blended, model-replacement, adaptive, label-flip, "
        "sign-flip, gradient-push, collusion, alie or ipm.",
    )
    attackers: Name = Field("rotating", description="Who attacks: rotating, fixed or on-off.")
    malicious_ratio: float = Field(0.2, ge=0, le=1, description="Share of clients that attack.")
    attack_strength: float = Field(0.5, ge=0, description="Strength, except of a patch.")
    backdoor_fraction: float = Field(0.1, gt=0, le=1, description="Share of a batch poisoned.")
    trigger_size: int = Field(4, ge=1, le=IMAGE_SIZE, description="Side of the patch in pixels.")
    trigger_position: tuple[NonNegativeInt, NonNegativeInt] | None = Field(
        None, description="ROW,COL of the patch's top-left pixel, from 0. Default: bottom right."
    )
    target: int = Field(0, ge=0, description="The class that the backdoor aims at.")
    defense: Name = Field(
        "trust",
        description="trust, fedavg (none), oracle (privileged), median, trimmed-mean, krum, "
        "multi-krum, bulyan, geometric-median, norm-clipping, fltrust, foolsgold, flame or "
        "alignins.",
    )
    assumed_attackers: int | None = Field(
        None, ge=0, description="The f of Krum and its kin. Default: 40%, or the most they bear."
    )
    learning: Annotated[Literal["frozen", "online"], AnySpelling] = Field(
        "frozen",
        description="frozen: trained weights and no labels. online: as published, from scratch and "
        "on the simulator's true labels.",
    )
    weights: Path | None = Field(
        None, description="A weights file from `trust-dqn train`. Default: the shipped one."
    )

    @field_validator("trigger_position", mode="before")
    @classmethod
    def _split_position(cls, value: Any) -> Any:
        parts = value.split(",") if isinstance(value, str) else value
        if parts is not None and not (isinstance(parts, list | tuple) and len(parts) == 2):
            raise ValueError("give one ROW,COL pair, such as 28,28.")
        return parts

    @property
    def trigger_corner(self) -> tuple[int, int]:
        return self.trigger_position or (IMAGE_SIZE - self.trigger_size,) * 2

    @property
    def data_folder(self) -> Path | None:
        given = self.data or (self.dataset == "cifar10" and os.environ.get("TRUST_DQN_DATA"))
        return Path(given).expanduser().absolute() if given else None


# They have no effect on another defense.
TRUST_ONLY = ("learning", "weights", *TrustSettings.model_fields, *RewardSettings.model_fields)
# They have no effect on trained weights.
_ONLINE_ONLY = (
    *RewardSettings.model_fields,
    *("discount", "epsilon_start", "epsilon_end", "epsilon_steps", "replay_size", "target_update"),
    *("controller_batch_size", "controller_lr", "controller_hidden", "controller_clip"),
)
_ASSUMING_DEFENSES = ("trimmed-mean", "krum", "multi-krum", "bulyan")


class Config(RewardSettings, TrustSettings, FederationSettings):
    """One federated training run."""

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if max(self.trigger_corner) + self.trigger_size > IMAGE_SIZE:
            raise ValueError(
                f"--trigger-position {self.trigger_corner} puts the patch off the image. "
                f"Keep both at or below {IMAGE_SIZE - self.trigger_size}."
            )
        if self.data and self.dataset == "shapes":
            raise ValueError("--dataset shapes is generated, and reads no --data. Drop one.")
        if self.attack == "collusion" and self.attack_strength > 1:
            raise ValueError("--attack-strength is a share for collusion: keep it at or below 1.")
        if self.controller_batch_size > self.replay_size:
            raise ValueError("--controller-batch-size exceeds --replay-size: nothing would learn.")
        return self

    @property
    def frozen(self) -> bool:
        return self.defense == "trust" and self.learning == "frozen"

    def identity(self) -> dict[str, Any]:
        """The caller adds a digest of the data and, if the run is `frozen`, of the weights."""
        unused = _ONLINE_ONLY if self.frozen else () if self.defense == "trust" else TRUST_ONLY
        corner = ",".join(map(str, self.trigger_corner))
        identity = super().identity() | {"trigger_position": corner} | dict.fromkeys(unused)
        del identity["weights"]
        if self.defense not in _ASSUMING_DEFENSES:
            del identity["assumed_attackers"]
        return identity
