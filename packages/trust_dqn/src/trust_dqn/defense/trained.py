"""The fitted evidence and controllers, and the file that holds them."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fedcore.errors import InputError
from fedcore.state import State, load_state, save_state
from trust_dqn.defense.belief import FittedBelief
from trust_dqn.defense.controllers import STATE_FEATURES, Controller, RandomController, Vetoed
from trust_dqn.defense.evidence import Evidence
from trust_dqn.defense.settings import TrustSettings
from trust_dqn.defense.trust import TrustDefense

SHIPPED = Path(__file__).with_name("weights.safetensors")
_KIND, _FORMAT_VERSION = "trained trust-dqn weights", 1


@dataclass(frozen=True)
class Trained:
    """`evidence` is by set of signals. `policies` has each controller's `policy()`, by name."""

    evidence: dict[tuple[str, ...], Evidence]
    policies: dict[str, State]

    @classmethod
    def load(cls, path: Path | str | None = None) -> Trained:
        state = load_state(Path(path or SHIPPED), _KIND, _FORMAT_VERSION)
        evidence = {tuple(names): Evidence(**fields) for names, fields in state["evidence"]}
        return cls(evidence, state["policies"])

    def save(self, path: Path) -> None:
        evidence = [(names, vars(fitted)) for names, fitted in self.evidence.items()]
        save_state(path, _KIND, _FORMAT_VERSION, {"evidence": evidence, "policies": self.policies})

    def controller(self, settings: TrustSettings, rng: np.random.Generator) -> Controller:
        """The named controller, which neither explores nor learns."""
        if settings.controller in self.policies:
            return Vetoed(self.policies[settings.controller])
        if settings.controller == "random":
            return RandomController(settings, STATE_FEATURES, rng)
        choices = ", ".join([*self.policies, "random"])
        raise InputError(f"--controller {settings.controller!r}: choose from {choices}.")

    def defense(self, settings: TrustSettings, controller: Controller) -> TrustDefense:
        return TrustDefense(settings, controller, FittedBelief(self.evidence))


def digest(path: Path | None) -> str:
    """Identifies a weights file, which must be readable."""
    Trained.load(path)
    return "w" + hashlib.sha256((path or SHIPPED).read_bytes()).hexdigest()[:12]
