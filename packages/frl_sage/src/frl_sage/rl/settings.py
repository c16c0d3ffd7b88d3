"""The settings of a client's learner. Importing this module stays quick."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from fedcore.config import AnySpelling


class LearnerSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    learner: Annotated[Literal["ppo", "reinforce"], AnySpelling] = Field(
        "ppo", description="ppo or reinforce."
    )
    envs_per_client: int = Field(8, ge=1, description="Environments that each client steps.")
    rollout_steps: int = Field(32, ge=1, description="Steps of each environment in a round.")
    epochs: int = Field(4, ge=1, le=1000, description="Passes over a round's rollout.")
    minibatches: int = Field(1, ge=1, description="Gradient steps in each pass.")
    hidden: int = Field(64, ge=1, le=4096, description="Width of both hidden layers.")
    lr: float = Field(0.008, gt=0, le=10, description="Adam's first step size; it falls to zero.")
    discount: float = Field(0.98, ge=0, lt=1, description="Discount factor, gamma.")
    gae_lambda: float = Field(0.95, ge=0, le=1, description="Lambda of PPO's advantage estimate.")
    clip_range: float = Field(0.1, gt=0, description="How far PPO lets a probability ratio move.")
    max_grad_norm: float = Field(0.5, gt=0, description="Largest norm of a client's gradient.")
    reward_scale: float = Field(3.0, gt=0, description="The critic learns rewards times this.")
