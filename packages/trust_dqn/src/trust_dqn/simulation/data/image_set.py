"""Decoded images, and the cache from which all workers map one copy of them."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray
from platformdirs import user_cache_path

from fedcore.files import replacing, write_text

Pixels = NDArray[np.uint8]
Labels = NDArray[np.int64]
_CACHE_FORMAT = "images-v1"


@dataclass(frozen=True)
class ImageSet:
    """`images` is `[images, 32, 32, 3]`. The first `train_size` are for training, the rest test.

    `digest` identifies the content, and `mean` and `std` are of the training images' channels.
    """

    images: Pixels
    labels: Labels
    name: str
    train_size: int
    classes: list[str]
    mean: list[float]
    std: list[float]
    digest: str

    @classmethod
    def of(
        cls, images: Pixels, labels: Labels, name: str, train_size: int, classes: list[str]
    ) -> Self:
        images = np.ascontiguousarray(images)
        sample = images[: train_size : max(1, train_size // 2000)].reshape(-1, 3)
        channels = np.ascontiguousarray(sample.T)
        mean, std = channels.mean(1).round(2), channels.std(1).round(2).clip(1)
        content = hashlib.sha256(images.data)
        content.update(labels.tobytes() + str(train_size).encode())
        digest = "d" + content.hexdigest()[:12]
        return cls(images, labels, name, train_size, classes, mean.tolist(), std.tolist(), digest)


def cache_folder() -> Path:
    return user_cache_path("trust-dqn", appauthor=False, ensure_exists=True)


def fingerprint(files: Iterable[os.DirEntry[str] | Path]) -> str:
    """A cache key that changes when any of the files does."""
    listing = [(os.fspath(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()[:16]


def cached(key: str, decode: Callable[[], ImageSet]) -> ImageSet:
    """The set stored under `key`; `decode` builds it the first time."""
    folder = cache_folder() / _CACHE_FORMAT / key
    arrays = {name: folder / f"{name}.npy" for name in ("images", "labels")}
    facts = folder / "facts.json"
    with FileLock(cache_folder() / f"{key}.lock"):
        if not all(path.exists() for path in (facts, *arrays.values())):
            fields = dict(vars(decode()))
            for name, path in arrays.items():
                with replacing(path) as scratch, scratch.open("wb") as file:
                    np.save(file, fields.pop(name))
            write_text(facts, json.dumps(fields))
    mapped = {name: np.load(path, mmap_mode="c") for name, path in arrays.items()}
    return ImageSet(**mapped, **json.loads(facts.read_bytes()))
