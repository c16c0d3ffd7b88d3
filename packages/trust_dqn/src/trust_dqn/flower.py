"""The trust defense as a strategy for Flower's `flwr.serverapp` API. Needs the `flower` extra."""

from collections import Counter
from collections.abc import Iterable
from logging import INFO
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.common import log
from flwr.serverapp import Grid
from flwr.serverapp.strategy import FedAvg

from trust_dqn.defense.aggregator import ClientId, ClientVerdict, TrustAggregator, Update


class TrustStrategy(FedAvg):
    """`FedAvg`, with the same `options`, whose average is the aggregator's.

    `verdicts[round][node_id]` has a verdict for each node that was asked to train.
    """

    def __init__(self, aggregator: TrustAggregator, **options: Any) -> None:
        super().__init__(**options)
        self.aggregator = aggregator
        self.verdicts: dict[int, dict[ClientId, ClientVerdict]] = {}

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        messages = list(super().configure_train(server_round, arrays, config, grid))
        self._sent, self._asked = arrays, [message.metadata.dst_node_id for message in messages]
        return messages

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        verdicts: dict[ClientId, ClientVerdict]
        verdicts = dict.fromkeys(self._asked, ClientVerdict(dropped="it didn't reply"))
        by_node = {reply.metadata.src_node_id: reply for reply in replies}
        updates: dict[ClientId, Update] = {}
        for node, reply in by_node.items():
            if reply.has_error():
                verdicts[node] = ClientVerdict(dropped=f"it failed with code {reply.error.code}")
            elif update := self._read(reply.content):
                updates[node] = update
            else:
                needed = f"one ArrayRecord, and one MetricRecord with {self.weighted_by_key}"
                verdicts[node] = ClientVerdict(dropped=f"its reply doesn't hold {needed}")
        outcome = self.aggregator.aggregate(self._sent.to_torch_state_dict(), updates)
        self.verdicts[server_round] = verdicts = verdicts | outcome.verdicts
        for client, verdict in verdicts.items():
            log(INFO, "Node %s: %s", client, verdict)

        reports = self._reports(r for node, r in by_node.items() if not verdicts[node].dropped)
        metrics = self.train_metrics_aggr_fn(reports, self.weighted_by_key) if reports else None
        return ArrayRecord(outcome.state_dict), metrics

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        reports = self._reports(replies)
        return self.evaluate_metrics_aggr_fn(reports, self.weighted_by_key) if reports else None

    def _read(self, content: RecordDict) -> Update | None:
        try:
            (arrays,), (metrics,) = content.array_records.values(), content.metric_records.values()
            samples: Any = metrics[self.weighted_by_key]
            return Update(arrays.to_torch_state_dict(), samples)
        except Exception:  # The bytes are the client's, and the decoder fails in many ways.
            return None

    def _reports(self, replies: Iterable[Message]) -> list[RecordDict]:
        """The replies whose metrics are finite and of the most common form, so that they add up."""
        formed = []
        for content in (reply.content for reply in replies if not reply.has_error()):
            if len(content.metric_records) != 1:
                continue
            (metrics,) = content.metric_records.values()
            count = metrics.get(self.weighted_by_key)
            values = {name: np.array(value, float) for name, value in metrics.items()}
            finite = all(np.isfinite(value).all() for value in values.values())
            if finite and isinstance(count, int | float) and count > 0:
                formed.append((frozenset((name, v.shape) for name, v in values.items()), content))
        counts = Counter(form for form, _ in formed)
        usual = max(counts, key=counts.__getitem__, default=None)
        return [content for form, content in formed if form == usual]
