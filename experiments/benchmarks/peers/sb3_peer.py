"""Federated PPO on CartPole in Stable-Baselines3: 25 agents in turn, averaged each round.

Usage: sb3_peer.py ROUNDS. Prints the seconds spent training.
"""

import json
import sys
import time

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger

CLIENTS, ENVS, STEPS = 25, 8, 32
torch.set_num_threads(1)
agents = [
    PPO(
        "MlpPolicy",
        make_vec_env("CartPole-v1", ENVS),
        n_steps=STEPS,
        batch_size=ENVS * STEPS,
        n_epochs=4,
        seed=seed,
        device="cpu",
    )
    for seed in range(CLIENTS)
]
for agent in agents:
    agent.set_logger(Logger(None, []))
started = time.perf_counter()
for _ in range(int(sys.argv[1])):
    for agent in agents:
        agent.learn(ENVS * STEPS, reset_num_timesteps=False)
    states = [agent.policy.state_dict() for agent in agents]
    mean = {name: torch.stack([state[name] for state in states]).mean(0) for name in states[0]}
    for agent in agents:
        agent.policy.load_state_dict(mean)
print(json.dumps({"loop_seconds": time.perf_counter() - started}))
