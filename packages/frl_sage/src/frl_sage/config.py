"""Every setting of a run, declared once."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, field_validator, model_validator

from fedcore.config import AnySpelling, Name, RunConfig
from frl_sage.budget import Budget
from frl_sage.rl.settings import LearnerSettings

Scenario = Literal["single-static", "single-shuffle", "multi-static", "multi-shuffle"]
BudgetText = Annotated[str, BeforeValidator(lambda stated: str(Budget.parse(stated)))]
MAX_CLIENTS = 10_000

# Where the defaults of the fields, which suit PPO on CartPole, are replaced.
_LEARNER_DEFAULTS: dict[str, dict[str, float]] = {
    "reinforce": {"epochs": 1, "minibatches": 1, "rollout_steps": 128, "lr": 0.005},
}
_ENV_DEFAULTS: dict[str, dict[str, float]] = {
    "CartPole-v1": {},
    "Acrobot-v1": {
        "rounds": 50,
        "lr": 0.004,
        "discount": 0.99,
        "gae_lambda": 0.9,
        "clip_range": 0.2,
        "reward_scale": 1.0,
    },
    "Pendulum-v1": {
        "rounds": 80,
        "envs_per_client": 4,
        "rollout_steps": 100,
        "minibatches": 4,
        "lr": 0.01,
        "discount": 0.95,
        "gae_lambda": 0.9,
        "clip_range": 0.2,
        "reward_scale": 0.1,
    },
}
TUNED = {name for table in (*_LEARNER_DEFAULTS.values(), *_ENV_DEFAULTS.values()) for name in table}


class GameSettings(BaseModel):
    """They decide only who is attacked, so runs that differ in them can share a batch."""

    scenario: Annotated[Scenario, AnySpelling] = Field(
        "multi-static",
        description="single-static, single-shuffle, multi-static, multi-shuffle, or all.",
    )
    strategy: Name = Field(
        "stackelberg",
        description="Whom to protect: stackelberg, greedy, slsqp, highest-weight, cheapest, "
        "random, none, paper or enumeration; clean has no attacker.",
    )
    defense_budget: BudgetText = Field("5%", description="An amount, or a share of the total cost.")
    attack_budget: BudgetText = Field("30%", description="An amount, or a share of the total cost.")
    objective: Annotated[Literal["damage", "net-gain"], AnySpelling] = Field(
        "damage", description="The defender loses the damage, or the attacker's net-gain."
    )
    shuffle_steps: int = Field(500, ge=1, description="A client's steps between draws of costs.")
    reference_weight: float = Field(1.0, gt=0, description="Noise is damage weight over this.")
    protection_failure: float = Field(
        0.0, ge=0, le=1, description="Chance that a client's protection fails for a round."
    )
    weight_noise: float = Field(
        0.0, ge=0, le=10, description="The defender's error in each log damage weight, as an SD."
    )


class Config(LearnerSettings, GameSettings, RunConfig):
    """One federated training run."""

    env: str = Field(
        "CartPole-v1",
        description="CartPole-v1, Acrobot-v1, Pendulum-v1 or any Gymnasium id. Some defaults "
        "depend on this and on --learner.",
    )
    physics_spread: float = Field(
        0.0, ge=0, le=4, description="Clients' physics differ by factors of up to 1 plus this."
    )
    rounds: int = Field(30, ge=1, le=100_000, description="Rounds of training.")
    clients: int = Field(25, ge=1, le=MAX_CLIENTS, description="Clients in the federation.")
    eval_every: int = Field(2, ge=1, description="Rounds between evaluations; the last counts too.")
    eval_episodes: int = Field(20, ge=20, le=1000, description="Episodes in an evaluation.")
    sync: Annotated[Literal["weights", "gradients"], AnySpelling] = Field(
        "weights", description="Clients share weights after local steps, or gradients at each step."
    )
    attack: Name = Field(
        "gradient-noise",
        description="gradient-noise, sign-flip, reward-flip, random-actions or collusion.",
    )
    aggregator: Name = Field(
        "fedavg",
        description="fedavg, median, trimmed-mean, krum, multi-krum, bulyan, geometric-median, "
        "norm-clipping or fedpg-br.",
    )
    assumed_attackers: int | None = Field(
        None, ge=0, description="The rule's f. Default: 40% of clients, or the most it can bear."
    )

    @classmethod
    def grid(cls, **settings: Any) -> list[Self]:
        if str(settings.get("scenario")).strip().lower() == "all":
            settings["scenario"] = Scenario.__args__  # type: ignore[attr-defined]
        return super().grid(**settings)

    @model_validator(mode="before")
    @classmethod
    def _fill_tuned_defaults(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        learner = _LEARNER_DEFAULTS.get(str(given.get("learner")).strip().lower(), {})
        return {**_ENV_DEFAULTS.get(_spell_env(given.get("env")), {}), **learner, **given}

    @field_validator("env")
    @classmethod
    def _check_env(cls, env: str) -> str:
        return _spell_env(env)

    @model_validator(mode="after")
    def _check_minibatches(self) -> Self:
        if self.minibatches > self.steps_per_round:
            raise ValueError(
                f"--minibatches {self.minibatches} exceeds a client's {self.steps_per_round} steps "
                "in a round. Lower it."
            )
        return self

    @property
    def steps_per_round(self) -> int:
        """Of one client, over all its environments."""
        return self.envs_per_client * self.rollout_steps


def _spell_env(env: object) -> str:
    text = str(env).strip()
    return {name.lower(): name for name in _ENV_DEFAULTS}.get(text.lower(), text)
