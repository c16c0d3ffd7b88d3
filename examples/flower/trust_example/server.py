"""The server. It differs from an undefended one only in its strategy."""

from dataclasses import asdict
from pathlib import Path

import pandas as pd
import torch
from flwr.app import ArrayRecord, Context
from flwr.serverapp import Grid, ServerApp

from trust_dqn.defense.aggregator import TrustAggregator
from trust_dqn.flower import TrustStrategy
from trust_example.task import examples, new_model

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    torch.manual_seed(0)
    model, settings = new_model(), context.run_config
    aggregator = TrustAggregator(model, validation=examples(500, seed=1))
    strategy = TrustStrategy(aggregator, min_train_nodes=settings["nodes"], fraction_evaluate=0)
    strategy.start(grid, ArrayRecord(model.state_dict()), num_rounds=int(settings["rounds"]))

    out = Path(str(settings["out"])).expanduser() / str(context.run_id)
    aggregator.save(out / "trust.safetensors")
    pd.DataFrame(
        {"round": round_, "node": node, **asdict(verdict)}
        for round_, verdicts in strategy.verdicts.items()
        for node, verdict in verdicts.items()
    ).to_csv(out / "verdicts.csv", index=False)
