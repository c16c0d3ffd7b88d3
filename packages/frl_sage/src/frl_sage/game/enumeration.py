"""Algorithm 2: try every defense that the budget allows."""

import numpy as np

from fedcore.errors import InputError
from frl_sage.game.attacker import Attacker
from frl_sage.game.effort import Effort, ExhaustedError
from frl_sage.game.model import Game
from frl_sage.game.numerics import Mask, first_lowest, padded

MAX_DEFENSES = 2**20
_MAX_FLAGS = 2**27
_MAX_WORK = 10**9
_BATCH = 1024


def affordable_defenses(attacker: Attacker, limit: int) -> Mask | None:
    """All [defenses, clients] that protect only targets, or None if there are over `limit`."""
    game = attacker.game
    limit = min(limit, _MAX_FLAGS // game.n_clients)
    defenses, spent = np.zeros((1, game.n_clients), dtype=bool), np.zeros(1)
    for client in np.sort(attacker.targets):
        fits = spent + game.defense_cost[client] <= padded(game.defense_budget)
        if not fits.any():
            continue
        extended = defenses[fits]
        if len(spent) + len(extended) > limit:
            return None
        extended[:, client] = True
        defenses = np.concatenate([defenses, extended])
        spent = np.concatenate([spent, spent[fits] + game.defense_cost[client]])
    return defenses


def enumeration(game: Game) -> Mask:
    attacker = Attacker(game)
    defenses = affordable_defenses(attacker, MAX_DEFENSES)
    if defenses is None:
        raise InputError("this game has too many defenses to enumerate: use stackelberg")
    effort, losses = Effort(work=_MAX_WORK), []
    try:
        for batch in np.split(defenses, range(_BATCH, len(defenses), _BATCH)):
            losses.append(attacker.losses(batch, effort)[0])
    except ExhaustedError:
        raise InputError("this game is too hard to enumerate: use stackelberg") from None
    return np.array(defenses[first_lowest(np.concatenate(losses))])
