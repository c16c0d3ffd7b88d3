"""Acrobot-v1. The state is the two joint angles, then their velocities."""

import math

import torch
from torch import Tensor

from frl_sage.rl.envs.tensor import TensorEnvironments
from frl_sage.rl.spaces import Spaces

_GRAVITY, _SECONDS, _LINK_INERTIA = 9.8, 0.2, 1.0


class Acrobot(TensorEnvironments):
    spaces = Spaces(observation_scale=(1.0, 1.0, 1.0, 1.0, 0.5, 0.25), choices=3)
    time_limit = 500
    start_bounds = (0.1,) * 4
    standard_physics = (1.0, 1.0, 1.0)

    def set_physics(self, *constants: Tensor) -> None:
        upper_mass, lower_mass, length = constants
        center = length / 2
        self._lower_inertia = lower_mass * center**2 + _LINK_INERTIA
        self._upper_inertia = upper_mass * center**2 + lower_mass * length**2 + _LINK_INERTIA
        self._coupling = lower_mass * length * center
        self._lower_weight = lower_mass * center * _GRAVITY
        self._upper_weight = (upper_mass * center + lower_mass * length) * _GRAVITY
        self._max_spins = self.column(4 * math.pi, 9 * math.pi)

    def advance(self, state: Tensor, actions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        torque = actions - 1.0
        # One classical Runge-Kutta step.
        first = self._rates(state, torque)
        second = self._rates(state.add(first, alpha=_SECONDS / 2), torque)
        third = self._rates(state.add(second, alpha=_SECONDS / 2), torque)
        fourth = self._rates(state.add(third, alpha=_SECONDS), torque)
        state = state.add((first + fourth).add_(second + third, alpha=2), alpha=_SECONDS / 6)

        angles, spins = state.split_with_sizes((2, 2), 1)
        angles = (angles + math.pi) % math.tau - math.pi
        swung_up = angles.cumsum(1).cos().sum(1, keepdim=True) < -1
        spins = spins.clamp(-self._max_spins, self._max_spins)
        return torch.cat([angles, spins], 1), swung_up.float() - 1, swung_up

    def _rates(self, state: Tensor, torque: Tensor) -> Tensor:
        """Solve the two links' equations of motion: mass matrix times acceleration is force."""
        upper, lower, upper_spin, lower_spin = state.split_with_sizes((1, 1, 1, 1), 1)
        along, across = self._coupling * lower.cos(), self._coupling * lower.sin()
        shared = self._lower_inertia + along
        total = self._upper_inertia + shared + along
        hanging = self._lower_weight * (upper + lower).sin()
        upper_force = (across * lower_spin).mul_(lower_spin.add(upper_spin, alpha=2)).sub_(hanging)
        upper_force.addcmul_(self._upper_weight, upper.sin(), value=-1)
        lower_force = (torque - hanging).addcmul_(across * upper_spin, upper_spin, value=-1)
        ratio = shared / total
        lower_rate = lower_force.addcmul_(ratio, upper_force, value=-1)
        lower_rate /= torch.addcmul(self._lower_inertia, ratio, shared, value=-1)
        upper_rate = upper_force.addcmul_(shared, lower_rate, value=-1).div_(total)
        return torch.cat([upper_spin, lower_spin, upper_rate, lower_rate], 1)

    def observe(self, state: Tensor) -> Tensor:
        angles, spins = state.split_with_sizes((2, 2), 1)
        return torch.cat([torch.stack([angles.cos(), angles.sin()], 2).flatten(1, 2), spins], 1)
