"""CUDA streams that train a round's clients side by side: one alone leaves a GPU nearly idle."""

from collections.abc import Hashable, Sequence
from contextlib import ExitStack
from itertools import chain

import torch

from trust_dqn.simulation.threads import Job

STREAM_COUNT = 8  # As many as a GPU has queues by default.


class Streams:
    """What `Threads` is to a CPU. Until `stop`, convolutions are repeatable, and never TF32."""

    map = map

    def __init__(self, count: int) -> None:
        self._streams, self._settings = [torch.cuda.Stream() for _ in range(count)], ExitStack()
        exact = torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False)
        self._settings.enter_context(exact)

    @staticmethod
    def current() -> Hashable:
        return torch.cuda.current_stream()

    def finish(self, jobs: Sequence[Job]) -> None:
        """Deal the jobs out, largest first, and feed the streams a slice each in turn."""
        sizes, main = [next(job) for job in jobs], torch.cuda.current_stream()
        dealt: dict[torch.cuda.Stream, list[int]] = {stream: [] for stream in self._streams}
        loads = dict.fromkeys(dealt, 0)
        for index in sorted(range(len(jobs)), key=sizes.__getitem__, reverse=True):
            stream = min(loads, key=loads.__getitem__)
            dealt[stream].append(index)
            loads[stream] += sizes[index]
        queues = {stream: chain(*(jobs[i] for i in own)) for stream, own in dealt.items()}
        for stream in queues:
            stream.wait_stream(main)
        while queues:
            for stream in list(queues):
                with torch.cuda.stream(stream):
                    if next(queues[stream], None) is None:
                        del queues[stream]
        for stream in dealt:
            main.wait_stream(stream)

    def stop(self) -> None:
        self._settings.close()
