"""Pendulum-v1. The state is the angle from upright and its velocity."""

import math

import torch
from torch import Tensor

from frl_sage.rl.envs.tensor import TensorEnvironments
from frl_sage.rl.spaces import Spaces

_GRAVITY, _SECONDS, _MAX_TORQUE, _MAX_SPIN = 10.0, 0.05, 2.0, 8.0


class Pendulum(TensorEnvironments):
    spaces = Spaces((1.0, 1.0, 0.25), continuous=1)
    time_limit = 200
    start_bounds = (math.pi, 1.0)
    standard_physics = (1.0, 1.0)

    def set_physics(self, *constants: Tensor) -> None:
        mass, length = constants
        self._fall = 1.5 * _GRAVITY / length
        self._response = 3 / (mass * length**2)
        self._never = torch.zeros_like(mass, dtype=torch.bool)

    def advance(self, state: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        angle, spin = state.split_with_sizes((1, 1), 1)
        torque = actions.clamp(-1, 1) * _MAX_TORQUE
        tilt = (angle + math.pi) % math.tau - math.pi
        cost = tilt.square().addcmul_(spin, spin, value=0.1).addcmul_(torque, torque, value=0.001)
        spin_rate = (self._fall * angle.sin()).addcmul_(self._response, torque)
        spin = spin.add(spin_rate, alpha=_SECONDS).clamp_(-_MAX_SPIN, _MAX_SPIN)
        return torch.cat([tilt.add(spin, alpha=_SECONDS), spin], 1), -cost, self._never

    def observe(self, state: Tensor) -> Tensor:
        angle, spin = state.split_with_sizes((1, 1), 1)
        return torch.cat([angle.cos(), angle.sin(), spin], 1)
