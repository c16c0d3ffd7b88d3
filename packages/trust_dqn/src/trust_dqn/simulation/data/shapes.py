"""A generated, learnable image set for tests and offline trials."""

from functools import cache

import numpy as np

from fedcore.seeding import numpy_stream
from trust_dqn.config import IMAGE_SIZE
from trust_dqn.simulation.data.image_set import ImageSet

_TRAIN_SIZE, _TEST_SIZE = 4000, 500
_SHAPES = ("disk", "ring", "cross", "column", "bar")
_COLORS = {"warm": (220, 120, 40), "cool": (40, 140, 220)}


@cache
def draw_shapes() -> ImageSet:
    """Five shapes in two colors, at varied places and sizes on a noisy ground."""
    rng, count = numpy_stream(0, "shapes"), _TRAIN_SIZE + _TEST_SIZE
    labels = np.arange(count, dtype=np.int64) % (len(_SHAPES) * len(_COLORS))
    color, shape = np.divmod(labels, len(_SHAPES))

    center = IMAGE_SIZE / 2 + rng.uniform(-3, 3, (2, count, 1))
    radius = rng.uniform(7, 11, (count, 1))
    down, across = (np.abs(np.arange(IMAGE_SIZE) - center) / radius).astype(np.float32)
    down, across = down[:, :, None], across[:, None, :]
    squared = down**2 + across**2
    column, bar = (across < 0.3) & (down < 1), (down < 0.3) & (across < 1)
    masks = [squared < 1, (squared < 1) & (squared > 0.4), column | bar, column, bar]
    inside = np.stack(masks)[shape, np.arange(count), ..., None]

    paint = np.array(list(_COLORS.values()))[color] + rng.integers(-30, 30, (count, 3))
    ground = rng.integers(0, 90, (count, IMAGE_SIZE, IMAGE_SIZE, 3), np.uint8)
    images = np.where(inside, paint.astype(np.uint8)[:, None, None], ground)
    classes = [f"{tone} {name}" for tone in _COLORS for name in _SHAPES]
    return ImageSet.of(images, labels, "shapes", _TRAIN_SIZE, classes)
