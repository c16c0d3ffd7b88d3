"""The settings of the trust defense. Defaults are those of the paper's Table 4."""

from pydantic import BaseModel, ConfigDict, Field

from fedcore.config import Name


class TrustSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    signals: Name = Field(
        "extended",
        description="Signal budget: extended, or the paper's full, no-validation or directional.",
    )
    controller: Name = Field(
        "dqn", description="dqn, linear-q, policy-gradient, threshold or random."
    )
    anomaly_penalty: float = Field(0.3, ge=0, le=1, description="Lambda in the trust update.")
    contribution_reward: float = Field(0.2, ge=0, le=1, description="Eta in the trust update.")
    discount: float = Field(0.9, ge=0, lt=1, description="The controller's discount factor.")
    epsilon_start: float = Field(1.0, ge=0, le=1, description="Chance of exploring at first.")
    epsilon_end: float = Field(0.01, ge=0, le=1, description="Chance of exploring in the end.")
    epsilon_steps: int = Field(5000, ge=1, description="Decisions over which exploring decays.")
    replay_size: int = Field(10_000, ge=1, le=10**7, description="Transitions that the DQN keeps.")
    controller_batch_size: int = Field(64, ge=1, description="Transitions in a controller's step.")
    controller_lr: float = Field(1e-3, gt=0, le=1, description="The controller's learning rate.")
    controller_hidden: int = Field(64, ge=1, le=4096, description="Width of its two hidden layers.")
    controller_clip: float = Field(1.0, gt=0, description="Largest norm of its gradient.")
    target_update: int = Field(100, ge=1, description="DQN steps between target-network copies.")
