"""The federations that the defense learns from, and the attack of each of their rounds."""

from typing import Any, NamedTuple

from fedcore.seeding import numpy_stream
from trust_dqn.config import IMAGE_SIZE, Config

# No study reports a seed from here on.
FIRST_SEED = 1000
# The stealthy patch is the hardest to see, so it comes up most often.
_FAMILIES = (
    *["backdoor"] * 5,
    *["blended"] * 2,
    *("dba", "model-replacement", "label-flip", "sign-flip", "gradient-push"),
    *("collusion", "alie", "ipm"),
)
_SETTINGS: list[dict[str, Any]] = [
    {"rounds": 50},
    {"rounds": 40, "alpha": 0.1},
    {"rounds": 30, "attackers": "fixed"},
    {"rounds": 25, "alpha": 0.3, "malicious_ratio": 0.4},
    {"rounds": 20, "alpha": 5, "attackers": "on-off", "malicious_ratio": 0.3},
    {"rounds": 25, "alpha": 0.1, "attack": "none"},
    {"rounds": 30, "clients": 20, "participation": 0.3, "attack": "none"},
    {"rounds": 30, "clients": 20, "participation": 0.4, "attackers": "on-off"},
    {"rounds": 40, "clients": 50, "participation": 0.2, "attackers": "fixed"},
    {"rounds": 30, "clients": 100, "participation": 0.2, "alpha": 1},
    {"rounds": 30, "defense": "fedavg"},
    {"rounds": 20, "model": "resnet"},
    {"rounds": 15, "model": "resnet", "alpha": 0.2, "clients": 20, "participation": 0.3},
    # Evidence is weakest in the first rounds.
    *({"rounds": 6, "alpha": alpha} for alpha in (0.2, 0.5, 0.5, 1)),
    {"rounds": 25, "dataset": "shapes", "data": None},
    {"rounds": 25, "dataset": "shapes", "data": None, "alpha": 0.2, "attack": "none"},
    # Without the signals of position, the belief rests on finer evidence and needs more of it.
    {"rounds": 40, "model": "resnet", "malicious_ratio": 0.4},
    {"rounds": 30, "model": "resnet", "alpha": 1},
    {"rounds": 25, "model": "resnet", "alpha": 0.1, "attackers": "fixed"},
    {"rounds": 25, "model": "resnet", "clients": 30, "participation": 0.3, "malicious_ratio": 0.3},
    {"rounds": 20, "model": "resnet", "defense": "fedavg"},
    *({"rounds": 6, "model": "resnet", "alpha": alpha} for alpha in (0.3, 0.5, 2)),
]


class Lesson(NamedTuple):
    """A federation whose poison is removed, so that each round can try another attack.

    With `defense="fedavg"` one backdoor gets through instead, and infects the global model.
    """

    config: Config

    @property
    def infected(self) -> bool:
        return self.config.defense == "fedavg"

    def attack_in(self, round_: int, classes: int) -> Config:
        if self.infected or self.config.attack == "none":
            return self.config
        rng = numpy_stream(self.config.seed, "curriculum", round_)
        size = int(rng.integers(3, 7))
        drawn = {
            "attack": str(rng.choice(_FAMILIES)),
            "attack_strength": float(rng.uniform(0.3, 0.8)),
            "backdoor_fraction": float(rng.choice([0.07, 0.1, 0.1, 0.2, 0.4])),
            "trigger_size": size,
            "trigger_position": tuple(rng.integers(IMAGE_SIZE - size + 1, size=2).tolist()),
            "target": int(rng.integers(classes)),
        }
        return self.config.model_copy(update=drawn)


def lessons(rounds: int | None = None, **shared: Any) -> list[Lesson]:
    """The curriculum, with at most `rounds` in each. `shared` names the data and the hardware."""
    planned: list[Lesson] = []
    for seed, own in enumerate(_SETTINGS, FIRST_SEED):
        length = own["rounds"] if rounds is None else min(own["rounds"], rounds)
        settings = {"defense": "oracle", **shared, **own, "seed": seed, "rounds": length}
        planned += map(Lesson, Config.grid(**settings))
    return planned
