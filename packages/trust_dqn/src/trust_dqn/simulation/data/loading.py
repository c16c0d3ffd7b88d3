"""Choosing the source of the images, and CIFAR-10's official archive."""

from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fedcore.errors import InputError
from trust_dqn.simulation.data.folders import load_image_folders
from trust_dqn.simulation.data.image_set import ImageSet, cache_folder, cached
from trust_dqn.simulation.data.shapes import draw_shapes

_OFFICIAL_FOLDER = "cifar-10-batches-py"


def load_images(dataset: str, folder: Path | None) -> ImageSet:
    if dataset == "shapes":
        return draw_shapes()
    if folder is None:
        return cached("cifar10", _download_cifar10)
    if not folder.is_dir():
        raise InputError(f"--data {folder} is not a folder. If it is an archive, unpack it first.")
    root = folder.parent if folder.name == _OFFICIAL_FOLDER else folder
    if (root / _OFFICIAL_FOLDER).is_dir():
        return cached("cifar10", lambda: _read_local_cifar10(root))
    return load_image_folders(folder)


def _download_cifar10() -> ImageSet:
    # A scratch folder, so that a download that is cut short leaves nothing behind.
    with TemporaryDirectory(dir=cache_folder()) as scratch:
        try:
            return _read_cifar10(Path(scratch), download=True)
        except (OSError, RuntimeError, HTTPException) as error:
            raise InputError(
                f"Can't download CIFAR-10 ({error}). Pass a local copy with --data DIR or "
                "TRUST_DQN_DATA, or try generated images with --dataset shapes."
            ) from None


def _read_local_cifar10(root: Path) -> ImageSet:
    try:
        return _read_cifar10(root, download=False)
    except RuntimeError:
        raise InputError(
            f"{root / _OFFICIAL_FOLDER} fails CIFAR-10's checksums. Unpack the archive again."
        ) from None


def _read_cifar10(root: Path, download: bool) -> ImageSet:
    # Slow to import. It unpickles a file only after matching the official checksum.
    from torchvision.datasets import CIFAR10

    train, test = CIFAR10(root, download=download), CIFAR10(root, train=False)
    images = np.concatenate([train.data, test.data])
    labels = np.array(train.targets + test.targets, np.int64)
    return ImageSet.of(images, labels, "cifar10", len(train), train.classes)
