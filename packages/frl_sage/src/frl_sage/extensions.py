"""From the names in a config to our, or a user's, strategy, attack and aggregator."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from torch import Tensor

from fedcore.config import choose
from fedcore.robust import Rule
from frl_sage.aggregators import AGGREGATORS
from frl_sage.attacks import ATTACKS, AttackFactory
from frl_sage.config import Config
from frl_sage.game import STRATEGIES, Strategy


@dataclass(frozen=True)
class Extensions:
    """A user's own choices for `strategy`, `attack` and `aggregator`, by name."""

    strategies: Mapping[str, Strategy] = field(default_factory=dict)
    attacks: Mapping[str, AttackFactory] = field(default_factory=dict)
    aggregators: Mapping[str, Callable[[Tensor, int], Tensor]] = field(default_factory=dict)

    def strategy(self, config: Config) -> Strategy | None:
        built_in: dict[str, Strategy | None] = {**STRATEGIES, "clean": None}
        return choose("strategy", config.strategy, built_in, self.strategies)

    def attack(self, config: Config) -> AttackFactory:
        return choose("attack", config.attack, ATTACKS, self.attacks)

    def aggregator(self, config: Config) -> Callable[[Tensor], Tensor]:
        own = {name: Rule(aggregate) for name, aggregate in self.aggregators.items()}
        rule = choose("aggregator", config.aggregator, AGGREGATORS, own)
        attackers = rule.attackers(config.aggregator, config.clients, config.assumed_attackers)
        return lambda messages: rule.aggregate(messages, attackers)
