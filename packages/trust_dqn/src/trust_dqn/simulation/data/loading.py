"""Choosing the source of the images."""

from pathlib import Path

from fedcore.errors import InputError
from trust_dqn.simulation.data.folders import load_image_folders
from trust_dqn.simulation.data.image_set import ImageSet, cached, fingerprint
from trust_dqn.simulation.data.official import OFFICIAL
from trust_dqn.simulation.data.shapes import draw_shapes


def load_images(dataset: str, folder: Path | None) -> ImageSet:
    if dataset == "shapes":
        return draw_shapes()
    source = OFFICIAL[dataset]
    if folder is None:
        return cached(dataset, source.download)
    if not folder.is_dir():
        raise InputError(f"--data {folder} is not a folder. If it is an archive, unpack it first.")
    root = folder.parent if folder.name == source.folder else folder
    if (root / source.folder).is_dir():
        files = sorted((root / source.folder).rglob("*"))
        return cached(f"{dataset}-{fingerprint(files)}", lambda: source.read(root))
    if dataset != "cifar10":
        raise InputError(
            f"--data {folder} has no {source.folder}, which --dataset {dataset} reads. "
            "For your own image folders, leave --dataset out."
        )
    return load_image_folders(folder)
