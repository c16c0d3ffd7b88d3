"""What a signal reports."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from trust_dqn.defense.protocol import Floats


class Reading(NamedTuple):
    """A signal's value for each client, and how anomalous that is, in [0, 1]."""

    value: Floats
    anomaly: Floats

    @classmethod
    def of_excess(cls, excess: Tensor) -> Reading:
        """Zero is ordinary, with an anomaly of a half. What can't be computed is anomalous."""
        excess = excess.double().cpu()
        return cls(excess.numpy(), excess.sigmoid().nan_to_num(1).numpy())

    @classmethod
    def beside_peers(cls, values: Tensor) -> Reading:
        """The excess over the round's median."""
        return cls.of_excess(values - np.median(values.double().nan_to_num(1e300).cpu().numpy()))


Readings = dict[str, Reading]
