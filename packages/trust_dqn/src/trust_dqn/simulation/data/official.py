"""The public data sets that torchvision downloads and reads."""

from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
lazy from torchvision import datasets

from fedcore.errors import InputError
from trust_dqn.config import IMAGE_SIZE
from trust_dqn.simulation.data.image_set import ImageSet, cache_folder


class Official(NamedTuple):
    """`reader` is the class in `torchvision.datasets`, which keeps its files in `folder`."""

    name: str
    title: str
    reader: str
    folder: str

    def download(self) -> ImageSet:
        # A scratch folder, so that a download that is cut short leaves nothing behind.
        with TemporaryDirectory(dir=cache_folder()) as scratch:
            try:
                return self._read(Path(scratch), download=True)
            except (OSError, RuntimeError, HTTPException) as error:
                raise InputError(
                    f"Can't download {self.title} ({error}). Pass a local copy with --data DIR, "
                    "or try generated images with --dataset shapes."
                ) from None

    def read(self, root: Path) -> ImageSet:
        try:
            return self._read(root, download=False)
        except RuntimeError, ValueError, AssertionError:
            raise InputError(
                f"{root / self.folder} is incomplete or fails {self.title}'s checksums. "
                "Unpack the archive again."
            ) from None

    def _read(self, root: Path, download: bool) -> ImageSet:
        # torchvision unpickles a file only after matching the official checksum.
        reader = getattr(datasets, self.reader)
        train, test = reader(root, download=download), reader(root, train=False)
        images = np.concatenate([train.data, test.data])
        if images.ndim == 3:  # Gray and 28 x 28, on a black ground.
            margin = (IMAGE_SIZE - images.shape[1]) // 2
            images = np.pad(images, [(0, 0), *[(margin, margin)] * 2])[..., None].repeat(3, -1)
        labels = np.concatenate([train.targets, test.targets]).astype(np.int64)
        return ImageSet.of(images, labels, self.name, len(train), list(train.classes))


OFFICIAL = {
    source.name: source
    for source in (
        Official("cifar10", "CIFAR-10", "CIFAR10", "cifar-10-batches-py"),
        Official("cifar100", "CIFAR-100", "CIFAR100", "cifar-100-python"),
        Official("mnist", "MNIST", "MNIST", "MNIST"),
        Official("fashion-mnist", "Fashion-MNIST", "FashionMNIST", "FashionMNIST"),
    )
}
