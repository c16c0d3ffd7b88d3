"""The Stackelberg game that decides which clients to protect."""

from frl_sage.game.attacker import greedy_attack, play
from frl_sage.game.model import Game, Objective, Outcome
from frl_sage.game.strategies import STRATEGIES, Strategy

__all__ = ["STRATEGIES", "Game", "Objective", "Outcome", "Strategy", "greedy_attack", "play"]
