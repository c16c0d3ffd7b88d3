"""A trained policy as a file, and playing it in plain Gymnasium."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor
lazy from gymnasium import spaces

from fedcore.errors import InputError
from frl_sage.rl.network import MLP, Architecture
lazy from frl_sage.rl.envs.gym import describe_spaces, native_actions

FORMAT_VERSION = 1
_NAMES = [f"{layer}.{kind}" for layer in ("0", "2", "4") for kind in ("weight", "bias")]


def policy_bytes(architecture: Architecture, weights: Tensor, env: str) -> bytes:
    """The actor, as the state of `Sequential(Linear, Tanh, Linear, Tanh, Linear)`."""
    tensors = [tensor[0].cpu().clone() for tensor in architecture.parts(weights[None]).actor]
    tensors[0] *= torch.tensor(architecture.spaces.observation_scale)
    tensors[1::2] = [bias.flatten() for bias in tensors[1::2]]
    facts = json.dumps({"format_version": FORMAT_VERSION, "env": env})
    return safetensors.torch.save(dict(zip(_NAMES, tensors, strict=True)), {"frl-sage": facts})


def load_policy(path: Path | str, env: Any) -> Callable[[Any], Any]:
    """A function from an observation of the Gymnasium `env` to the policy's most likely action."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            facts = json.loads((file.metadata() or {})["frl-sage"])
            if facts["format_version"] > FORMAT_VERSION:
                raise InputError(f"{path} has a newer format. Upgrade frl-sage.")
            tensors = [file.get_tensor(name) for name in _NAMES]
    except (OSError, KeyError, safetensors.SafetensorError) as error:
        raise InputError(f"{path} is not a saved frl-sage policy ({error}).") from None
    given = describe_spaces(str(env), env.observation_space, env.action_space)
    distribution = given.distribution
    if (len(given.observation_scale), distribution.size) != (tensors[0].shape[1], len(tensors[-1])):
        raise InputError(f"{path} was trained on {facts['env']}, whose spaces differ from {env}'s.")
    actor = MLP([tensor.view(1, len(tensor), -1) for tensor in tensors], torch.float32)

    def act(observation: Any) -> Any:
        flat = torch.tensor(spaces.flatten(env.observation_space, observation), dtype=torch.float32)
        action = distribution.mode(actor(flat.view(1, -1, 1)))
        return native_actions(env.action_space, action.view(1, -1).numpy())[0]

    return act
