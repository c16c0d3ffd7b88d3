"""Federated PPO on CartPole in rejax: 25 agents under vmap, their weights averaged each round.

Usage: rejax_peer.py DEVICE ROUNDS RUNS. Prints the seconds spent training, after compilation.
"""

import json
import sys
import time

import jax
from rejax import PPO

CLIENTS = 25
device, rounds, runs = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
jax.config.update("jax_platforms", device)
ppo = PPO.create(
    env="CartPole-v1",
    num_envs=8,
    num_steps=32,
    num_epochs=4,
    num_minibatches=1,
    agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (64, 64)},
)


def averaged(network):
    mean = jax.tree.map(lambda x: x.at[:].set(x.mean(0)), network.params)
    return network.replace(params=mean)


def federated_round(agents, _):
    agents = jax.vmap(ppo.train_iteration)(agents)
    actor, critic = averaged(agents.actor_ts), averaged(agents.critic_ts)
    return agents.replace(actor_ts=actor, critic_ts=critic), None


def train(key):
    agents = jax.vmap(ppo.init_state)(jax.random.split(key, CLIENTS))
    trained = jax.lax.scan(federated_round, agents, length=rounds)[0]
    return trained.actor_ts.params, trained.critic_ts.params


keys = list(jax.random.split(jax.random.PRNGKey(0), runs))
if device == "cuda":  # A GPU takes all runs at once, and a CPU one at a time.
    train, keys = jax.vmap(train), [jax.numpy.stack(keys)]
compiled = jax.jit(train).lower(keys[0]).compile()
started = time.perf_counter()
for key in keys:
    jax.block_until_ready(compiled(key))
print(json.dumps({"loop_seconds": time.perf_counter() - started}))
