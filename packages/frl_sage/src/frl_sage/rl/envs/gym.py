"""Any Gymnasium environment, through its vector API."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, Discrete
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from numpy.typing import NDArray
from torch import Tensor

from fedcore.errors import InputError
from fedcore.seeding import numpy_stream
from frl_sage.rl.envs.base import Step
from frl_sage.rl.spaces import Spaces
from frl_sage.rl.streams import Streams

# For an environment that sets no limit of its own: an evaluation has to end.
DEFAULT_TIME_LIMIT = 1000
MAX_OBSERVATION_SIZE = 4096
# Bounds beyond this stand for "unbounded", and say nothing about the size of observations.
_LARGEST_REAL_BOUND = 1e4


class GymTask:
    """Holds the environment's spec, so that workers needn't have seen its registration."""

    def __init__(self, env: str) -> None:
        try:
            probe = gym.make(env)
        except (gym.error.Error, ImportError, ValueError) as error:
            raise InputError(f"--env {env}: {error}") from None
        with probe:
            assert probe.spec is not None
            self._spec = probe.spec
            self.time_limit = probe.spec.max_episode_steps or DEFAULT_TIME_LIMIT
            self.spaces = describe_spaces(env, probe.observation_space, probe.action_space)

    def __call__(self, streams: Streams, clients: int, envs: int, spread: float) -> GymEnvironments:
        def make() -> Any:
            return gym.wrappers.FlattenObservation(gym.make(self._spec, self.time_limit))

        draws = [
            numpy_stream(seed, streams.name).integers(2**62, size=clients * envs)
            for seed in streams.seeds
        ]
        seeds = np.concatenate(draws).tolist()
        vector = SyncVectorEnv([make] * len(seeds), autoreset_mode=AutoresetMode.SAME_STEP)
        return GymEnvironments(vector, seeds, len(draws), streams.device)


class GymEnvironments:
    def __init__(self, vector: SyncVectorEnv, seeds: list[Any], runs: int, device: str) -> None:
        self._vector, self._runs, self._device = vector, runs, device
        self.observation = self._tensor(vector.reset(seed=seeds)[0])

    def step(self, actions: Tensor) -> Step:
        rows = actions.mT.flatten(0, 1).cpu().numpy()
        native = native_actions(self._vector.single_action_space, rows)
        observation, reward, terminated, truncated, info = self._vector.step(native)
        reached, ended = observation.copy(), terminated | truncated
        if ended.any():
            reached[ended] = np.stack(info["final_obs"][ended])
        self.observation = self._tensor(observation)
        flags = self._tensor(terminated).bool(), self._tensor(ended).bool()
        return Step(self._tensor(reached), self._tensor(reward), *flags)

    def close(self) -> None:
        self._vector.close()

    def _tensor(self, rows: NDArray[Any]) -> Tensor:
        by_run = rows.reshape(self._runs, len(rows) // self._runs, -1)
        return torch.tensor(by_run, dtype=torch.float32, device=self._device).mT.contiguous()


def native_actions(space: gym.Space[Any], rows: NDArray[Any]) -> NDArray[Any]:
    """Our `[samples, action]` as members of `space`."""
    if isinstance(space, Discrete):
        return np.asarray(rows[:, 0] + space.start)
    assert isinstance(space, Box)
    share = (np.nan_to_num(rows).clip(-1, 1).reshape(-1, *space.shape) + 1) / 2
    scaled = (space.low + share * (space.high - space.low)).clip(space.low, space.high)
    return np.asarray(scaled, space.dtype)


def describe_spaces(env: str, observations: gym.Space[Any], actions: gym.Space[Any]) -> Spaces:
    if not observations.is_np_flattenable:
        raise InputError(f"--env {env}: observations of {observations} have no fixed size.")
    if (size := gym.spaces.flatdim(observations)) > MAX_OBSERVATION_SIZE:
        raise InputError(
            f"--env {env} observes {size:,} numbers; the limit is {MAX_OBSERVATION_SIZE:,}."
        )
    flat = gym.spaces.flatten_space(observations)
    assert isinstance(flat, Box)
    bound = np.abs(np.array([flat.low, flat.high], float)).max(0)
    scale = tuple((1 / np.where((bound > 0) & (bound < _LARGEST_REAL_BOUND), bound, 1)).tolist())
    if isinstance(actions, Discrete):
        return Spaces(scale, choices=int(actions.n))
    if isinstance(actions, Box) and actions.is_bounded() and actions.dtype.kind == "f":
        return Spaces(scale, continuous=actions.low.size)
    raise InputError(
        f"--env {env}: actions of {actions} are not supported. "
        "Wrap it so that they are Discrete, or a bounded Box of floats."
    )
