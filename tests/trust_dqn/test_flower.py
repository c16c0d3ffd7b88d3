import os
import re
import socket
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import psutil
import pytest
import torch
from flwr.app import Array, ArrayRecord, ConfigRecord, Error, Message, MetricRecord, RecordDict
from flwr.supercore.task_identity import TaskIdentity
from torch import nn

from trust_dqn.defense.aggregator import TrustAggregator
from trust_dqn.flower import TrustStrategy

EXAMPLE = Path(__file__).parents[2] / "examples" / "flower"
PROGRAMS = Path(sys.executable).parent


@pytest.fixture
def inside_an_app(monkeypatch):
    for name in ("_task_id", "_run_id", "_node_id"):
        monkeypatch.setattr(TaskIdentity, name, 1)


@pytest.fixture
def strategy(inside_an_app):
    return TrustStrategy(TrustAggregator(nn.Linear(2, 1, bias=False), None))


def content(value=1.0, **metrics):
    arrays = ArrayRecord({"weight": torch.full((1, 2), value)})
    return RecordDict({"arrays": arrays, "metrics": MetricRecord({"num-examples": 5} | metrics)})


def play(strategy, answers):
    """One round, in which each node gives its answer, or none."""
    grid = SimpleNamespace(get_node_ids=lambda: list(answers))
    sent = strategy.configure_train(1, content(0.0)["arrays"], ConfigRecord(), grid)
    answered = [(answers[message.metadata.dst_node_id], message) for message in sent]
    replies = [Message(answer, reply_to=asked) for answer, asked in answered if answer is not None]
    return replies, *strategy.aggregate_train(1, replies)


def test_failed_missing_and_malformed_replies_are_dropped_with_a_reason(strategy):
    garbage = ArrayRecord({"weight": Array("float32", (1, 2), "numpy.ndarray", b"garbage")})
    bad = {
        11: (None, "didn't reply"),
        12: (Error(2, "crashed"), "failed with code 2"),
        13: (RecordDict(), "doesn't hold"),
        14: (RecordDict({**content(), "arrays": garbage}), "doesn't hold"),
        15: (content(torch.nan, loss=9.0), "NaN"),
        16: (content(**{"num-examples": [1, 2]}), "count of samples"),
        17: (content(**{"num-examples": -5}), "count of samples"),
    }
    good = {2**63 + 1: content(loss=1.0), 2: content(loss=3.0), 3: content(loss=[0.0])}
    _, arrays, metrics = play(strategy, good | {node: answer for node, (answer, _) in bad.items()})
    verdicts = strategy.verdicts[1]
    assert [node for node, (_, reason) in bad.items() if reason not in verdicts[node].dropped] == []
    assert [verdicts[node].weight for node in good] == pytest.approx([1 / 3] * 3)
    torch.testing.assert_close(arrays.to_torch_state_dict()["weight"], torch.ones(1, 2))
    assert dict(metrics) == {"loss": 2}


def test_malformed_evaluations_are_left_out(strategy):
    answers = [content(loss=1.0), content(loss=2.0), content(loss=torch.inf), content(other=1)]
    replies, *_ = play(strategy, dict(enumerate([*answers, RecordDict(), Error(0)], 5)))
    assert dict(strategy.aggregate_evaluate(1, replies)) == {"loss": 1.5}
    assert strategy.aggregate_evaluate(1, []) is None


def test_with_no_reply_the_model_is_kept(strategy):
    _, arrays, metrics = play(strategy, {5: None, 6: None})
    assert (arrays.to_torch_state_dict()["weight"].tolist(), metrics) == ([[0, 0]], None)


def test_the_manuals_snippet_runs_ten_rounds(inside_an_app):
    def answer(messages, timeout):
        return [Message(content(loss=1.0), reply_to=message) for message in messages]

    page = (EXAMPLE.parents[1] / "docs/protecting.md").read_text()
    names = {
        "grid": SimpleNamespace(get_node_ids=lambda: range(2, 8), send_and_receive=answer),
        "model": nn.Linear(2, 1, bias=False),
        "validation": None,
        "TrustAggregator": TrustAggregator,
    }
    exec(re.search(r"(?s)```py\n(.*?)```", page)[1], names)
    assert len(names["strategy"].verdicts[10]) == 3
    final = names["result"].arrays.to_torch_state_dict()["weight"]
    torch.testing.assert_close(final, torch.ones(1, 2))


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in held]


@pytest.fixture
def start(tmp_path):
    """Starts one of Flower's programs, with nothing that would reach beyond this machine."""
    started, environment = [], {
        "FLWR_HOME": str(tmp_path),
        "FLWR_TELEMETRY_ENABLED": "0",
        "FLWR_DISABLE_UPDATE_CHECK": "1",
        "FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION": "1",
        "NO_PROXY": "127.0.0.1",
        "OMP_NUM_THREADS": "1",
        "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
    }  # fmt: skip

    def start(program, *arguments):
        command = [PROGRAMS / program, *map(str, arguments)]
        with (tmp_path / f"{len(started)}.log").open("w") as log:
            started.append(
                psutil.Popen(command, env=os.environ | environment, stdout=log, stderr=log)
            )
        return started[-1]

    yield start
    for process in started:
        with suppress(psutil.NoSuchProcess):
            for each in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        process.wait()


def test_in_a_real_federation_the_poisoning_node_alone_loses_its_weight(tmp_path, start):
    def wait_for(condition):
        deadline = time.monotonic() + 300
        while not (found := condition()):
            logs = (path.read_text() for path in sorted(tmp_path.glob("*.log")))
            assert time.monotonic() < deadline, "\n".join(logs)
            time.sleep(0.2)
        return found

    link_port, *node_ports = free_ports(5)
    address, local = f"127.0.0.1:{link_port}", ["--insecure", "--host", "127.0.0.1", "--port"]
    (tmp_path / "config.toml").write_text(
        f'[superlink]\ndefault = "here"\n[superlink.here]\naddress = "{address}"\ninsecure = true\n'
    )
    link = start("flower-superlink", *local, link_port)
    wait_for(lambda: any(c.status == psutil.CONN_LISTEN for c in link.net_connections()))
    nodes = [
        start(
            "flower-supernode", *local, port, "--superlink", address,
            "--node-config", f"partition={place} poison={str(place == 0).lower()}",
        )
        for place, port in enumerate(node_ports)
    ]  # fmt: skip
    run = start("flwr", "run", EXAMPLE, "here", "--stream", "-c", f"rounds=2 out='{tmp_path}'")
    wait_for(lambda: run.poll() is not None)

    listening = [c for p in (link, *nodes) for c in p.net_connections() if c.status == "LISTEN"]
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    (path,) = tmp_path.glob("*/verdicts.csv")
    verdicts = pd.read_csv(path, dtype={"node": str})
    poisoners_log = (tmp_path / "1.log").read_text()
    poisoning = verdicts["node"].map(lambda node: node in poisoners_log)
    assert (poisoning.sum(), len(verdicts)) == (2, 8)
    # FedAvg would give it 0.25. Evidence is weakest while the model is untrained.
    first, second = verdicts["weight"][poisoning]
    assert first < 0.25 / 2
    assert second < 0.02
    assert verdicts["weight"][~poisoning].min() > 0.25
