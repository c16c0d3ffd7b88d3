"""From the names in a config to our, or a user's, attack, defense and model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from torch import nn

from fedcore.config import choose
from fedcore.errors import InputError
from fedcore.robust import RULES
from fedcore.seeding import numpy_stream
from trust_dqn.config import Config
from trust_dqn.defense import baselines
from trust_dqn.defense.controllers import CONTROLLERS, STATE_FEATURES, ControllerFactory
from trust_dqn.defense.protocol import Defense, undefended
from trust_dqn.defense.settings import TrustSettings
from trust_dqn.defense.trained import Trained
from trust_dqn.defense.trust import TrustDefense
from trust_dqn.simulation.adaptive import Adaptive
from trust_dqn.simulation.attacks import OBLIVIOUS_ATTACKS, AttackFactory
from trust_dqn.simulation.models import MODELS, ModelFactory
from trust_dqn.simulation.population import share_of

DefenseFactory = Callable[[], Defense]
ATTACKS: dict[str, AttackFactory] = {**OBLIVIOUS_ATTACKS, "adaptive": Adaptive}


@dataclass(frozen=True)
class Extensions:
    """A user's own choices for `attack`, `controller`, `defense` and `model`, by name."""

    attacks: Mapping[str, AttackFactory] = field(default_factory=dict)
    controllers: Mapping[str, ControllerFactory] = field(default_factory=dict)
    defenses: Mapping[str, DefenseFactory] = field(default_factory=dict)
    models: Mapping[str, ModelFactory] = field(default_factory=dict)

    def attack(self, config: Config) -> AttackFactory:
        return choose("attack", config.attack, ATTACKS, self.attacks)

    def defense(self, config: Config) -> DefenseFactory:
        choose("controller", config.controller, CONTROLLERS, self.controllers)
        return choose("defense", config.defense, self._built_in_defenses(config), self.defenses)

    def model(self, config: Config) -> ModelFactory:
        build = choose("model", config.model, MODELS, self.models)
        if isinstance(build, nn.Module):
            raise InputError(
                f"The model {config.model!r} is already built, but each seed needs its own. "
                "Give its class, or a function, that takes the number of classes."
            )
        return build

    def chosen_by(self, config: Config) -> bool:
        """Whether the run has a part whose state only its author knows."""
        defenses = self._built_in_defenses(config)
        return not (
            config.attack in ATTACKS
            and config.controller in CONTROLLERS
            and config.defense in defenses
            and config.model in MODELS
        )

    def _built_in_defenses(self, config: Config) -> dict[str, DefenseFactory]:
        return {
            "trust": partial(self._trust, config),
            **{rule: partial(_classical, rule, config) for rule in RULES},
            "fedavg": lambda: undefended,
            # The oracle is FedAvg on what is left once the simulator has removed the poison.
            "oracle": lambda: undefended,
            "fltrust": lambda: baselines.fltrust,
            "foolsgold": baselines.FoolsGold,
            "flame": lambda: baselines.Flame(config.seed),
            "alignins": lambda: baselines.alignins,
        }

    def _trust(self, config: Config) -> Defense:
        rng = numpy_stream(config.seed, "controller")
        # A copy of its own settings alone: the config also holds the trigger.
        settings = TrustSettings(**config.model_dump(include=set(TrustSettings.model_fields)))
        untrained = choose("controller", config.controller, CONTROLLERS, self.controllers)
        if config.learning == "online":
            return TrustDefense(settings, untrained(settings, STATE_FEATURES, rng))
        trained = Trained.load(config.weights)
        if config.controller in CONTROLLERS:
            return trained.defense(settings, trained.controller(settings, rng))
        return trained.defense(settings, untrained(settings, STATE_FEATURES, rng))


def _classical(rule: str, config: Config) -> Defense:
    participants = share_of(config.clients, config.participation)
    attackers = RULES[rule].attackers(rule, participants, config.assumed_attackers)
    return partial(baselines.classical, rule, attackers)
