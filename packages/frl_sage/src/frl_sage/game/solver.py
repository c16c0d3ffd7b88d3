"""The best defense, with a proof or a bound on what a better one could gain."""

from contextlib import suppress
from dataclasses import dataclass, fields

import numpy as np

from fedcore.errors import InputError
from frl_sage.game import heuristics
from frl_sage.game.attacker import Attacker, play
from frl_sage.game.effort import Effort, ExhaustedError
from frl_sage.game.enumeration import affordable_defenses
from frl_sage.game.model import Game, Outcome
from frl_sage.game.numerics import Mask, first_lowest, padded
from frl_sage.game.search import PROOF_TOLERANCE, Search

TRAINING_WORK = 25_000_000
"""The limit on the search inside a training run: about a second."""

MIN_SECONDS = 0.5
"""A search always gets this long: the heuristics that back up an unproved plan take longer."""

_FEW_DEFENSES = 2000  # Up to here, trying them all is quicker than bounding them.


@dataclass(frozen=True, kw_only=True, eq=False)
class Plan(Outcome):
    """An outcome with a certificate: no defense has a defender utility above `bound`."""

    bound: float
    optimal: bool

    @property
    def gap(self) -> float:
        """The largest share of the loss that another defense might save."""
        return (self.bound - self.defender_utility) / self.loss if self.loss else 0.0


def solve(game: Game, time_limit: float = 30, *, try_slsqp: bool = True) -> Plan:
    """Search for up to `time_limit` seconds.

    A plan that isn't proved optimal by then is still no worse than greedy, SLSQP or doing nothing.
    SLSQP can take several seconds more, which `try_slsqp=False` saves.

    >>> game = Game(damage_weight=[3, 100], defense_cost=[10, 10], attack_cost=[1, 50],
    ...             defense_budget=10, attack_budget=50)
    >>> plan = solve(game)
    >>> plan.defended.tolist(), plan.defender_utility, plan.optimal
    ([False, True], -13.0, True)
    """
    defended, bound, proved = _search(game, _on_the_clock(time_limit))
    outcome = play(game, defended) if proved else _best_with_heuristics(game, defended, try_slsqp)
    return certify(outcome, outcome.loss if proved else bound)


def least_loss(game: Game, time_limit: float = 30) -> tuple[float, bool]:
    """A loss that no defense can get below, and whether the best defense is proved to reach it."""
    defended, bound, proved = _search(game, _on_the_clock(time_limit))
    return play(game, defended).loss if proved else bound, proved


def stackelberg(game: Game) -> Mask:
    """The defense of `solve`, limited by work so that every machine gives the same one."""
    defended, _, proved = _search(game, Effort(work=TRAINING_WORK))
    return defended if proved else _best_with_heuristics(game, defended).defended


def certify(outcome: Outcome, loss_bound: float) -> Plan:
    """Compare an outcome with a loss that no defense can get below."""
    optimal = outcome.exact and loss_bound >= outcome.loss * (1 - PROOF_TOLERANCE)
    bound = outcome.defender_utility if optimal else 0.0 - min(loss_bound, outcome.loss)
    scores = {field.name: getattr(outcome, field.name) for field in fields(Outcome)}
    return Plan(**scores, bound=bound, optimal=optimal)


def _on_the_clock(time_limit: float) -> Effort:
    if not time_limit > 0:
        raise InputError(f"the time limit must be more than 0 seconds, not {time_limit}")
    return Effort(seconds=max(time_limit, MIN_SECONDS))


def _search(game: Game, effort: Effort) -> tuple[Mask, float, bool]:
    """A defense, a lower bound on the loss of all, and whether the defense is proved optimal."""
    unit = float(game.damage_weight.max()) or 1.0
    attacker = Attacker(game.in_units_of(unit))
    if game.single_target:
        return _against_one_target(attacker), 0.0, True
    defenses = affordable_defenses(attacker, _FEW_DEFENSES) if game.n_clients <= 40 else None
    if defenses is not None:
        with suppress(ExhaustedError):
            loss, exact = attacker.losses(defenses, Effort(work=200 * _FEW_DEFENSES))
            if exact.all():
                return defenses[first_lowest(loss)], 0.0, True
    search = Search(attacker, effort)
    search.run()
    return search.best, float(search.bound * unit), search.proved


def _against_one_target(attacker: Attacker) -> Mask:
    """The attacker hits its first unprotected choice, so protect some number of first choices."""
    game, ranked = attacker.game, attacker.targets
    charge = game.damage_weight if game.objective == "damage" else game.net_value
    spent = np.append(0, np.cumsum(game.defense_cost[ranked]))
    loss = (spent + np.append(charge[ranked], 0))[spent <= padded(game.defense_budget)]
    defended = heuristics.none(game)
    defended[ranked[: first_lowest(loss)]] = True
    return defended


def _best_with_heuristics(game: Game, defended: Mask, try_slsqp: bool = True) -> Outcome:
    defenses = [defended, heuristics.none(game), heuristics.greedy(game)]
    if try_slsqp and game.n_clients <= heuristics.SLSQP_MAX_CLIENTS:
        defenses.append(heuristics.slsqp(game))
    distinct = {defense.tobytes(): defense for defense in defenses}
    outcomes = [play(game, defense) for defense in distinct.values()]
    return outcomes[first_lowest(np.array([outcome.loss for outcome in outcomes]))]
