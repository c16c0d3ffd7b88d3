"""Linear bounds on the loss, from prices on both budgets."""

from dataclasses import dataclass

import numpy as np

from frl_sage.game.attacker import Attacker
from frl_sage.game.numerics import Floats, Mask, common_step, denoised, density, padded, spendable


@dataclass(frozen=True)
class Purchase:
    """The defender's best choice if protection could be bought in fractions."""

    protected: Mask
    """The targets that are bought whole."""
    share: Floats
    """The part of each target that is bought."""
    price: float
    """What one more unit of defense budget would save."""
    penalty: Floats
    """What it costs, at that price, to decide a target the other way."""
    left: float
    """The budget that remains after `protected`."""
    loss: float


class Lineup:
    """The targets in the attacker's order of gain per cost. Equal targets stand together."""

    def __init__(self, attacker: Attacker) -> None:
        game, knapsack = attacker.game, attacker.knapsack
        defense_cost = game.defense_cost[attacker.targets]
        ratio = denoised(density(knapsack.value, knapsack.cost))
        order = np.lexsort((defense_cost, knapsack.value, knapsack.cost, -ratio))
        self.charges_spending = game.objective == "damage"
        # Protection can steer the attacker to more damage, but never to more net gain.
        settled = (defense_cost == 0) & (not self.charges_spending)
        self.always_protected, order = attacker.targets[settled], order[~settled[order]]
        self.clients, self.ratio = attacker.targets[order], ratio[order]
        self.value, self.cost = knapsack.value[order], knapsack.cost[order]
        self.capacity, self.step = knapsack.capacity, knapsack.step

        self.charge = self.value + self.cost if self.charges_spending else self.value
        self.defense_cost = defense_cost[order]
        self.affordable = self.defense_cost <= padded(game.defense_budget)
        prices = self.defense_cost[self.affordable]
        self.budget = padded(spendable(game.defense_budget, prices, common_step(prices)))

        differs = (np.diff(self.value, prepend=-1) != 0) | (np.diff(self.cost, prepend=-1) != 0)
        self.kind = np.cumsum(differs)
        """Equal for targets that the attacker can't tell apart, cheapest to protect first."""

    def __len__(self) -> int:
        return len(self.clients)

    def first_pivot(self) -> int:
        """The first target that no longer fits the attacker's budget when nobody is protected."""
        return int(np.searchsorted(np.cumsum(self.cost), self.capacity, side="right"))

    def purchase(self, exposure: Floats) -> Purchase:
        """Minimize protection costs plus the `exposure` of the targets left unprotected."""
        cost = self.defense_cost
        saving = exposure - cost
        wanted = np.flatnonzero((saving > 0) & self.affordable)
        ratio = density(saving[wanted], cost[wanted])
        order = np.argsort(-ratio, kind="stable")
        whole = int(np.searchsorted(np.cumsum(cost[wanted[order]]), self.budget, side="right"))
        protected = np.zeros(len(cost), dtype=bool)
        protected[wanted[order[:whole]]] = True
        spent, share, price = float(cost @ protected), protected.astype(np.float64), 0.0
        left = max(self.budget - spent, 0)
        if whole < len(wanted):
            price = float(ratio[order[whole]])
            share[wanted[order[whole]]] = left / cost[wanted[order[whole]]]
        penalty = np.where(self.affordable, np.abs(saving - price * cost), np.inf)
        loss = spent + float(exposure @ ~protected) - price * left
        return Purchase(protected, share, price, penalty, left, loss)

    def against_fractions(self, first: int, last: int) -> tuple[Purchase, float]:
        """The defense against an attacker who may buy fractions and stops at `first` to `last`.

        Also returns a lower bound on the loss that such an attacker inflicts.
        """
        purchase = self.purchase(np.maximum(self.value - self.ratio[first] * self.cost, 0))
        return purchase, purchase.loss + (self.ratio[last] + self.charges_spending) * self.capacity

    def gain_that_costs(self, loss: float, protected: Mask, pivot: int) -> Floats:
        """For each row of `protected`, a gain for the attacker that implies at least `loss`."""
        charged = loss - protected @ self.defense_cost
        if not self.charges_spending:
            return np.asarray(charged)
        # No attack gains more than the surplus plus the ratio times what it spends.
        ratio = self.ratio[pivot]
        surplus = ~protected @ np.maximum(self.value - ratio * self.cost, 0)
        return np.asarray((ratio * charged + surplus) / (ratio + 1))

    def bound(self, first: int, last: int) -> float:
        """A bound for all defenses whose pivot lies in `first` to `last`."""
        # The real attacker does at most one target's worth less than the fractional one.
        return self.against_fractions(first, last)[1] - float(self.charge[first : last + 1].max())
