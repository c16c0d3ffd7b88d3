"""Time our commands beside the peers, in turn on the same cores. Run it on an idle machine.

Usage: speed.py [GROUP ...], by default all but `gpu_rl` and `gpu_images`. Each group replaces its
rows of speed.csv for this kind of machine. The image groups read CIFAR-10 as `trust-dqn` does.
"""

import sys
import tempfile
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from measuring import CORES, ours, peer, together

from fedcore.devices import resolve_hardware
from fedcore.files import write_csv
from frl_sage.config import Config as RLConfig
from trust_dqn.config import Config
from trust_dqn.simulation.data import load_images
from trust_dqn.simulation.population import Population

RESULTS = Path(__file__).parents[1] / "results" / "benchmarks" / "speed.csv"
REPEATS = 3
ONE_CORE = CORES[:1]
STEPS_PER_ROUND = 25 * 8 * 32
RARELY = "--eval-every 100000"
# Emulated bfloat16 is far slower than float32, and no one would choose it.
HAS_BFLOAT16 = resolve_hardware(Config(device="cpu")).precision == "bfloat16"
PRECISIONS = ("bfloat16", "float32") if HAS_BFLOAT16 else ("float32",)
CPU = "with bfloat16" if HAS_BFLOAT16 else "without bfloat16"


def rl(seed):
    for precision in PRECISIONS:
        rounds = {"bfloat16": 1500, "float32": 500}[precision]
        command = f"frl-sage run --rounds {rounds} --seed {seed} --precision {precision} {RARELY}"
        yield f"frl-sage, {precision}", rounds * STEPS_PER_ROUND, ours(command, ONE_CORE)
        if precision == PRECISIONS[0]:
            timing = peer("jax", "rejax_peer.py", ["cpu", 400, 1], ONE_CORE)
            yield "rejax", 400 * STEPS_PER_ROUND, timing
    yield "Stable-Baselines3", 10 * STEPS_PER_ROUND, peer("torch", "sb3_peer.py", [10], ONE_CORE)


def sweep(seed):
    rounds, runs = RLConfig().rounds, 8 * 5
    steps = runs * rounds * STEPS_PER_ROUND
    yield "frl-sage", steps, ours("frl-sage sweep --scenario multi-static", CORES)
    share = partial(peer, "jax", "rejax_peer.py", ["cpu", rounds, runs // len(CORES)])
    shares = together(*(partial(share, [core]) for core in CORES))
    yield "rejax", steps, max(shares, key=lambda timing: timing.seconds)


def federation(seed, rounds, **settings):
    """The images, the clients, each round's participants, and how many images those train on."""
    config = Config(seed=seed, **settings)
    data = load_images(config.dataset, config.data_folder)
    population = Population.draw(config, data.labels[: data.train_size])
    schedule = np.array([population.sample(round_ + 1)[0] for round_ in range(rounds)])
    return data, population, schedule, population.samples[schedule].sum()


def image_peer(name, seed, device="cpu", rounds=1):
    data, population, schedule, work = federation(seed, rounds)
    held = np.concatenate(population.holdings)
    owners = np.repeat(np.arange(len(population.samples)), population.samples)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "work.npz")
        np.savez(
            path,
            images=data.images[held],
            labels=data.labels[held],
            owners=owners,
            schedule=schedule,
        )
        return name, work, peer("torch", "image_peers.py", [device, name, path], CORES)


def images(seed):
    # pfl runs before, between and after, since a shared machine's speed drifts.
    rounds = 40
    for precision in PRECISIONS:
        yield image_peer("pfl", seed)
        command = f"trust-dqn run --defense fedavg --rounds {rounds} --seed {seed} {RARELY}"
        timing = ours(f"{command} --precision {precision}", CORES)
        yield f"trust-dqn, {precision}", federation(seed, rounds)[-1], timing
    for name in ("pfl", "pfl-tuned", "dataloader") if HAS_BFLOAT16 else ("pfl", "dataloader"):
        yield image_peer(name, seed)


def defense(seed):
    """All runs share the cores at once, so that their CPU times saw the same machine."""
    rounds = 12
    options = {
        "fedavg": "--defense fedavg",
        "published": "--signals full --learning online",
        "default": "",
    }
    command = f"trust-dqn run --rounds {rounds} --seed {seed} --jobs 1 {RARELY}"
    timings = together(*(partial(ours, f"{command} {own}", CORES) for own in options.values()))
    for name, timing in zip(options, timings, strict=True):
        yield name, federation(seed, rounds)[-1], timing


def scale(seed):
    for clients, rounds in ((25, 200), (250, 20), (2500, 4)):
        command = f"frl-sage run --clients {clients} --rounds {rounds} --seed {seed} {RARELY}"
        yield f"frl-sage, {clients} clients", rounds * clients * 8 * 32, ours(command, ONE_CORE)
    for clients in (10, 100, 1000):
        command = f"trust-dqn run --defense fedavg --clients {clients} --rounds 3 --seed {seed}"
        work = federation(seed, 3, clients=clients)[-1]
        yield f"trust-dqn, {clients} clients", work, ours(command, CORES)


def gpu_rl(seed):
    many = 128
    for name, runs, rounds in (("one run", 1, 1000), (f"{many} runs", many, 500)):
        seeds = f"--seeds {seed * runs}-{(seed + 1) * runs - 1}"
        command = f"frl-sage sweep --strategy stackelberg {seeds} --rounds {rounds} {RARELY}"
        yield f"frl-sage, {name}", runs * rounds * STEPS_PER_ROUND, ours(command, CORES, "cuda")
    timing = peer("jax-gpu", "rejax_peer.py", ["cuda", 100, many], CORES)
    yield "rejax", many * 100 * STEPS_PER_ROUND, timing


def gpu_images(seed):
    command = f"trust-dqn run --defense fedavg --rounds 100 --seed {seed} {RARELY}"
    yield "trust-dqn", federation(seed, 100)[-1], ours(command, CORES, "cuda")
    yield image_peer("pfl", seed, "cuda", rounds=4)


def help_text(seed):
    for command in ("frl-sage --help", "trust-dqn --help", "trust-dqn run --help"):
        yield command, 1, ours(command, CORES)


ON_A_CPU = (rl, sweep, images, defense, scale, help_text)
GROUPS = {group.__name__: group for group in (*ON_A_CPU, gpu_rl, gpu_images)}

if __name__ == "__main__":
    for group in sys.argv[1:] or [group.__name__ for group in ON_A_CPU]:
        rows, machine = [], torch.cuda.get_device_name() if group.startswith("gpu") else CPU
        for seed in range(REPEATS):
            for tool, work, timing in GROUPS[group](seed):
                labels = {
                    "machine": machine,
                    "group": group,
                    "tool": tool,
                    "seed": seed,
                    "work": work,
                }
                rows.append(labels | asdict(timing))
                print(f"{group}, {tool}: {timing.seconds:.2f} s for {work:,}")
        others = pd.read_csv(RESULTS).query("group != @group or machine != @machine")
        write_csv(RESULTS, pd.concat([others, pd.DataFrame(rows)]))
