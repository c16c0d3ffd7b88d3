"""CartPole-v1. The state is position, velocity, angle and angular velocity."""

import math

import torch
from torch import Tensor

from frl_sage.rl.envs.tensor import TensorEnvironments
from frl_sage.rl.spaces import Spaces

_GRAVITY, _SECONDS = 9.8, 0.02


class CartPole(TensorEnvironments):
    spaces = Spaces(observation_scale=(1.0, 1.0, 10.0, 1.0), choices=2)
    time_limit = 500
    start_bounds = (0.05,) * 4
    standard_physics = (1.0, 0.1, 0.5, 10.0)

    def set_physics(self, *constants: Tensor) -> None:
        cart_mass, pole_mass, half_length, force = constants
        mass = cart_mass + pole_mass
        self._push_left = -force / mass
        self._push_range = 2 * force / mass
        self._lever = pole_mass * half_length / mass
        self._inertia = half_length * 4 / 3
        self._gravity = self.column(_GRAVITY)
        self._bounds = self.column(2.4, math.inf, math.radians(12), math.inf)
        self._reward = torch.ones_like(mass)

    def advance(self, state: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        _, velocity, angle, spin = state.split_with_sizes((1, 1, 1, 1), 1)
        sin, cos = angle.sin(), angle.cos()
        lever_cos = self._lever * cos
        push = torch.addcmul(self._push_left, self._push_range, actions)
        push.addcmul_(self._lever * sin, spin * spin)
        spin_rate = (self._gravity * sin).addcmul_(cos, push, value=-1)
        spin_rate /= torch.addcmul(self._inertia, lever_cos, cos, value=-1)
        acceleration = push.addcmul_(lever_cos, spin_rate, value=-1)
        state = state.add(torch.cat([velocity, acceleration, spin, spin_rate], 1), alpha=_SECONDS)
        return state, self._reward, (state.abs() > self._bounds).any(1, keepdim=True)
