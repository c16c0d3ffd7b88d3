"""Environments by id: ours as tensors, any other through Gymnasium."""

from frl_sage.rl.envs.acrobot import Acrobot
from frl_sage.rl.envs.base import Environments, Step, Task
from frl_sage.rl.envs.cartpole import CartPole
from frl_sage.rl.envs.pendulum import Pendulum
from frl_sage.rl.envs.tensor import TensorEnvironments
lazy from frl_sage.rl.envs.gym import GymTask

TENSOR_TASKS: dict[str, type[TensorEnvironments]] = {
    "CartPole-v1": CartPole,
    "Acrobot-v1": Acrobot,
    "Pendulum-v1": Pendulum,
}


def find_task(env: str) -> Task:
    if env in TENSOR_TASKS:
        return TENSOR_TASKS[env]
    return GymTask(env)


__all__ = ["TENSOR_TASKS", "Environments", "Step", "Task", "find_task"]
