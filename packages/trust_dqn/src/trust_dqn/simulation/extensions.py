"""From the names in a config to our, or a user's, attack and defense."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from fedcore.config import choose
from fedcore.seeding import numpy_stream
from trust_dqn.config import Config
from trust_dqn.defense.controllers import CONTROLLERS, ControllerFactory
from trust_dqn.defense.protocol import Defense, undefended
from trust_dqn.defense.settings import TrustSettings
from trust_dqn.defense.trust import STATE_FEATURES, TrustDefense
from trust_dqn.simulation.attacks import ATTACKS, AttackFactory

DefenseFactory = Callable[[], Defense]


@dataclass(frozen=True)
class Extensions:
    """A user's own choices for `attack`, `controller` and `defense`, by name."""

    attacks: Mapping[str, AttackFactory] = field(default_factory=dict)
    controllers: Mapping[str, ControllerFactory] = field(default_factory=dict)
    defenses: Mapping[str, DefenseFactory] = field(default_factory=dict)

    def attack(self, config: Config) -> AttackFactory:
        return choose("attack", config.attack, ATTACKS, self.attacks)

    def defense(self, config: Config) -> DefenseFactory:
        controller = choose("controller", config.controller, CONTROLLERS, self.controllers)

        def trust() -> Defense:
            rng = numpy_stream(config.seed, "controller")
            # A copy of its own settings alone: the config also holds the trigger.
            settings = TrustSettings(**config.model_dump(include=set(TrustSettings.model_fields)))
            return TrustDefense(settings, controller(settings, STATE_FEATURES, rng))

        # The oracle is FedAvg on what is left once the simulator has removed the poison.
        built_in = {"trust": trust, "fedavg": lambda: undefended, "oracle": lambda: undefended}
        return choose("defense", config.defense, built_in, self.defenses)
