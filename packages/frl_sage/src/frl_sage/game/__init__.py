"""The Stackelberg game that decides which clients to protect."""

from frl_sage.game.attacker import greedy_attack, play
from frl_sage.game.model import Game, Objective, Outcome
from frl_sage.game.solver import Plan, certify, least_loss, solve
from frl_sage.game.strategies import STRATEGIES, Strategy
from frl_sage.game.table import Clients, read_clients
from frl_sage.game.what_if import Regret, budget_curve, regret

__all__ = [
    "STRATEGIES",
    "Clients",
    "Game",
    "Objective",
    "Outcome",
    "Plan",
    "Regret",
    "Strategy",
    "budget_curve",
    "certify",
    "greedy_attack",
    "least_loss",
    "play",
    "read_clients",
    "regret",
    "solve",
]
