"""The game between a defender who protects clients first and an attacker who answers."""

from dataclasses import dataclass, replace
from typing import Literal, get_args

import numpy as np

from fedcore.errors import InputError
from frl_sage.game.numerics import Floats, Mask, denoised

Objective = Literal["damage", "net-gain"]

COLUMNS = ("damage_weight", "defense_cost", "attack_cost")
SMALLEST, LARGEST = 1e-50, 1e50
"""The range of a weight or cost other than 0, which keeps their products and ratios finite."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Game:
    """Weights and costs with one entry per client, and budgets, all in one unit of money.

    The attacker earns `damage_weight - attack_cost` for each unprotected client that it hits, and
    hits one at most if `single_target` is set. The defender pays for its protection, and is
    charged the full `damage` or only the attacker's `net-gain`.
    """

    damage_weight: Floats
    defense_cost: Floats
    attack_cost: Floats
    defense_budget: float
    attack_budget: float
    single_target: bool = False
    objective: Objective = "damage"

    def __post_init__(self) -> None:
        for name in COLUMNS:
            object.__setattr__(self, name, _checked_column(name, getattr(self, name)))
        lengths = {name: len(getattr(self, name)) for name in COLUMNS}
        if len(set(lengths.values())) > 1:
            raise InputError(f"each client needs one weight and two costs, but got {lengths}")
        for name in ("defense_budget", "attack_budget"):
            budget = getattr(self, name)
            if isinstance(budget, str) or not 0 <= budget < np.inf:
                raise InputError(f"{name} must be a finite amount of 0 or more, not {budget!r}")
        if self.objective not in get_args(Objective):
            raise InputError(f"objective must be 'damage' or 'net-gain', not {self.objective!r}")

    @property
    def n_clients(self) -> int:
        return len(self.damage_weight)

    @property
    def net_value(self) -> Floats:
        """What the attacker gains from each client, after paying for the attack."""
        return self.damage_weight - self.attack_cost

    def in_units_of(self, unit: float) -> Game:
        """The same game, in numbers that don't depend on the unit that it was stated in."""
        scaled = replace(self)
        # Set past the checks: scaling may carry a valid number out of the range for input.
        for name in (*COLUMNS, "defense_budget", "attack_budget"):
            numbers = denoised(np.asarray(getattr(self, name) / unit))
            object.__setattr__(scaled, name, numbers if name in COLUMNS else float(numbers))
        return scaled


@dataclass(frozen=True, kw_only=True, eq=False)
class Outcome:
    """A defense, the attacker's answer to it, and what each side gets.

    `exact` is False if the attacker's knapsack was too hard to finish. The attack is then the best
    one that was found.
    """

    defended: Mask
    attacked: Mask
    damage: float
    defender_utility: float
    attacker_utility: float
    exact: bool = True

    @property
    def loss(self) -> float:
        return 0.0 - self.defender_utility


def _checked_column(name: str, numbers: Floats) -> Floats:
    try:
        column = np.array(numbers, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    if column.ndim != 1 or not column.size:
        raise InputError(f"{name} must list one number per client, but has shape {column.shape}")
    valid = (column == 0) | ((column >= SMALLEST) & (column <= LARGEST))
    if not valid.all():
        index = int(valid.argmin())
        raise InputError(
            f"{name}[{index}] is {column[index]}: it must be 0, or from {SMALLEST} to {LARGEST}"
        )
    column.flags.writeable = False
    return column
