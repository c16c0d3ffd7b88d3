"""Timing whole commands on chosen cores, and the peers' own environments. Linux only."""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

PEERS = Path(__file__).parent / "peers"
CORES = sorted(os.sched_getaffinity(0))[:2]
_PEER_PYTHON = "3.12"  # The newest that pfl runs on.
_PACKAGES = {
    "jax": ("rejax==0.1.3", "gymnax==0.0.9", "jax==0.11.2"),
    "jax-gpu": ("rejax==0.1.3", "gymnax==0.0.9", "jax[cuda13]==0.11.2"),
    "torch": ("stable-baselines3==2.9.2", "pfl==0.6.0", "torch", "torchvision"),
}


@dataclass(frozen=True)
class Timing:
    """`peak_mb` is of the largest process. `loop_seconds` leaves out start-up and reporting."""

    seconds: float
    cpu_seconds: float
    peak_mb: float
    loop_seconds: float = float("nan")


def run(command: list[object], cores: list[int]) -> tuple[Timing, str]:
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores)), *map(str, command)]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(pinned, stdout=out, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, status
        out.seek(0), errors.seek(0)
        if status:
            sys.exit(f"{' '.join(pinned)} failed:\n{errors.read()}")
        return Timing(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024), out.read()


def ours(command: str, cores: list[int], device: str = "cpu") -> Timing:
    """Time one of our commands, with a fresh results folder."""
    tool, *arguments = command.split()
    executable = Path(sys.executable).parent / tool
    if "--help" in arguments:
        return run([executable, *arguments], cores)[0]
    with tempfile.TemporaryDirectory() as folder:
        timing, _ = run([executable, *arguments, "--device", device, "--out", folder], cores)
        runs = json.loads(Path(folder, "runs.json").read_bytes())["runs"].values()
    busy = sum(record["wall_seconds"] for record in runs)
    return replace(timing, loop_seconds=busy / min(len(runs), len(cores) if device == "cpu" else 1))


def peer(environment: str, script: str, arguments: list[object], cores: list[int]) -> Timing:
    timing, out = run([python_of(environment), PEERS / script, *arguments], cores)
    return replace(timing, **json.loads(out.splitlines()[-1]))


def together(*measurements):
    """Start the measurements at once, and return their timings."""
    with ThreadPoolExecutor(len(measurements)) as pool:
        return list(pool.map(lambda measure: measure(), measurements))


@cache
def python_of(environment: str) -> Path:
    folder = PEERS / f".venv-{environment}"
    create = ["uv", "venv", "--quiet", "--allow-existing", "--no-project", "--python", _PEER_PYTHON]
    subprocess.run([*create, folder], check=True)
    install = ["uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", folder]
    subprocess.run([*install, *_PACKAGES[environment]], check=True)
    return folder / "bin" / "python"
