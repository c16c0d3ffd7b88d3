"""Controllers choose an action for each client. One network serves any number of clients."""

from collections.abc import Callable

import numpy as np

from trust_dqn.defense.controllers.base import (
    STATE_FEATURES,
    Action,
    Actions,
    Controller,
    Frozen,
    RandomController,
    Transition,
    Vetoed,
    threshold,
)
from trust_dqn.defense.controllers.learners import DQN, Learner, LinearQ, PolicyGradient
from trust_dqn.defense.settings import TrustSettings

__all__ = [
    "CONTROLLERS",
    "DQN",
    "LEARNERS",
    "STATE_FEATURES",
    "Action",
    "Actions",
    "Controller",
    "ControllerFactory",
    "Frozen",
    "RandomController",
    "Transition",
    "Vetoed",
    "threshold",
]

ControllerFactory = Callable[[TrustSettings, int, np.random.Generator], Controller]
LEARNERS: dict[str, type[Learner]] = {
    "dqn": DQN,
    "linear-q": LinearQ,
    "policy-gradient": PolicyGradient,
}
CONTROLLERS: dict[str, ControllerFactory] = {
    **LEARNERS,
    "threshold": lambda settings, features, rng: threshold(0.5),
    "random": RandomController,
}
