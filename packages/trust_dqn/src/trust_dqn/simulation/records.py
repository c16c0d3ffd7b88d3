"""The rows that a run leaves behind."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fedcore.metrics import calibration_error, roc_auc
from fedcore.state import State
from fedcore.store import RunResult
from trust_dqn.defense.signals import SIGNALS
from trust_dqn.simulation.evaluation import Scores
from trust_dqn.simulation.population import Flags, Indices

FINAL_ROUNDS = 5
_CONVERGED_ACCURACY = 0.5
_DETAILS = (*SIGNALS, "belief", "signal", "action", "trust")


class Recorder:
    def __init__(self, samples: Indices) -> None:
        self._samples = samples
        self._rounds: list[dict[str, float]] = []
        self._participants: list[dict[Any, list[Any]]] = []
        self._dropped: list[int] = []

    def add(
        self,
        round_: int,
        participants: Indices,
        malicious: Flags,
        diverged: int,
        verdicts: Mapping[str, Sequence[Any]],
        scores: Scores | None,
        reward: float,
    ) -> None:
        """`verdicts` has columns for the clients that reached the defense, `client` among them."""
        rows = pd.DataFrame({"round": round_, "client": participants, "malicious": malicious})
        rows = rows.join(pd.DataFrame(verdicts).set_index("client"), on="client")
        rows.loc[~rows["client"].isin(verdicts["client"]), "weight"] = 0.0
        self._participants.append(rows.to_dict("list"))
        self._dropped += [round_] * diverged
        tested = scores._asdict() if scores else dict.fromkeys(Scores._fields, np.nan)
        self._rounds.append({"round": round_, **tested, **_detection(rows), "reward": reward})

    def state_dict(self) -> State:
        return {"rows": [self._rounds, self._participants, self._dropped]}

    def load_state_dict(self, state: State) -> None:
        self._rounds, self._participants, self._dropped = state["rows"]

    def result(self) -> RunResult:
        rounds = pd.DataFrame(self._rounds)
        taken = pd.concat(map(pd.DataFrame, self._participants), ignore_index=True)
        samples = pd.Series(self._samples[taken["client"]])
        demoted = taken["weight"] < samples / samples.groupby(taken["round"]).transform("sum") / 2
        # A rule that works by coordinate has no weights.
        rates = demoted.astype(float) if taken["weight"].notna().all() else samples * np.nan
        summary: dict[Any, float] = {
            **rounds[list(Scores._fields)].tail(FINAL_ROUNDS).mean().to_dict(),
            **_detection(taken),
            "tpr": rates[taken["malicious"]].mean(),
            "fpr": rates[~taken["malicious"]].mean(),
            "convergence_round": rounds["round"][rounds["accuracy"] > _CONVERGED_ACCURACY].min(),
            "reward": rounds["reward"].mean(),
        }
        return RunResult(
            rounds, self._all_clients(taken), pd.DataFrame([summary]), self._warnings()
        )

    def _all_clients(self, taken: pd.DataFrame) -> pd.DataFrame:
        """Add the clients that sat a round out. They keep their last belief and trust."""
        every = pd.MultiIndex.from_product(
            [range(1, len(self._rounds) + 1), range(len(self._samples))], names=["round", "client"]
        )
        rows = taken.assign(selected=1).set_index(["round", "client"]).reindex(every)
        columns = ["selected", "samples", "malicious", *_DETAILS, "weight"]
        rows = rows.reindex(columns=list(dict.fromkeys([*columns, *rows.columns])))
        rows["samples"] = np.tile(self._samples, len(self._rounds))
        rows[["selected", "malicious"]] = rows[["selected", "malicious"]].eq(1).astype(int)
        rows[["belief", "trust"]] = rows.groupby("client")[["belief", "trust"]].ffill()
        rows["weight"] = rows["weight"].where(rows["selected"] == 1, 0)
        return rows.reset_index()

    def _warnings(self) -> list[str]:
        if not self._dropped:
            return []
        count, first = len(self._dropped), self._dropped[0]
        return [
            f"{count} update(s) diverged to NaN or infinity and were dropped, from round {first}."
        ]


def _detection(rows: pd.DataFrame) -> dict[str, float]:
    judged = rows.reindex(columns=["malicious", "belief"]).dropna()
    truth, belief = judged["malicious"], judged["belief"]
    return {"roc_auc": roc_auc(truth, belief), "ece": calibration_error(truth, belief)}
