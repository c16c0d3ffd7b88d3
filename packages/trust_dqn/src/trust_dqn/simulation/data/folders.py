"""Images in `train/<class>/` and `test/<class>/` folders."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from fedcore.errors import InputError
from trust_dqn.config import IMAGE_SIZE
from trust_dqn.simulation.data.image_set import ImageSet, Pixels, cached, fingerprint

MAX_IMAGES = 1_000_000
_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".pgm", ".png", ".ppm", ".tif", ".tiff", ".webp")
_Files = list[os.DirEntry[str]]


def load_image_folders(root: Path) -> ImageSet:
    """Classes are numbered in the order of their names. A changed file renews the cache."""
    train, test = _list_split(root, "train"), _list_split(root, "test")
    if unknown := sorted(test.keys() - train.keys()):
        raise InputError(f"{root}: the test class {unknown[0]!r} has no training images.")
    if len(train) < 2:
        raise InputError(f"{root}: the training images need two or more class folders.")
    classes = list(train)
    groups = [*train.items(), *test.items()]
    files = [file for _, group in groups for file in group]
    if len(files) > MAX_IMAGES:
        raise InputError(f"{root} holds {len(files):,} images; the limit is {MAX_IMAGES:,}.")

    def decode() -> ImageSet:
        print(f"Decoding {len(files):,} images, once.", file=sys.stderr)
        images = np.empty((len(files), IMAGE_SIZE, IMAGE_SIZE, 3), np.uint8)
        for row, file in enumerate(files):
            images[row] = _read_image(file.path)
        numbers = [classes.index(name) for name, _ in groups]
        labels = np.repeat(numbers, [len(group) for _, group in groups]).astype(np.int64)
        return ImageSet.of(images, labels, "folder", sum(map(len, train.values())), classes)

    return cached(fingerprint(files), decode)


def _list_split(root: Path, split: str) -> dict[str, _Files]:
    folders = [e for e in _visible(root) if e.is_dir() and e.name.lower() == split]
    classes = [entry for folder in folders[:1] for entry in _visible(folder) if entry.is_dir()]
    found = {entry.name: files for entry in classes if (files := list(_images_under(entry)))}
    if not found:
        raise InputError(
            f"--data {root} has no images in {split}/<class>/. Give a folder with train/<class>/ "
            "and test/<class>/, or one with the official cifar-10-batches-py."
        )
    return found


def _visible(folder: os.PathLike[str]) -> _Files:
    with os.scandir(folder) as entries:
        return sorted((e for e in entries if not e.name.startswith(".")), key=lambda e: e.name)


def _images_under(folder: os.PathLike[str]) -> Iterator[os.DirEntry[str]]:
    for entry in _visible(folder):
        if entry.is_dir():
            yield from _images_under(entry)
        elif entry.name.lower().endswith(_SUFFIXES):
            yield entry


def _read_image(path: str) -> Pixels:
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file)
            if image.mode.startswith("I;16"):  # Pillow would clip these to white.
                image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            return np.asarray(image.convert("RGB").resize((IMAGE_SIZE, IMAGE_SIZE)))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError(f"Can't read the image {path} ({error}). Replace or remove it.") from None
