import hashlib
import os
import pickle
import shutil
import struct
import tarfile
from urllib.error import URLError

import numpy as np
import pytest
from PIL import Image
from torchvision.datasets import CIFAR10, CIFAR100, utils

from fedcore.errors import InputError
from trust_dqn.config import Config
from trust_dqn.simulation.data import folders, load_images
from trust_dqn.study import sweep


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A tiny archive in the official layout, with torchvision's checksums set to match."""
    folder = tmp_path / "official" / CIFAR10.base_folder
    folder.mkdir(parents=True)

    def write(name, content):
        (folder / name).write_bytes(pickle.dumps(content))
        return hashlib.md5((folder / name).read_bytes()).hexdigest()

    planes = np.repeat(np.array([[10, 20, 30]] * 2, np.uint8), 1024, axis=1)
    for split in ("train_list", "test_list"):
        monkeypatch.setattr(
            CIFAR10, split, [[split, write(split, {"data": planes, "labels": [1, 0]})]]
        )
    meta = {"filename": "meta", "key": "names", "md5": write("meta", {"names": ["a", "b"]})}
    monkeypatch.setattr(CIFAR10, "meta", meta)
    packed = tmp_path / "cifar.tar.gz"
    with tarfile.open(packed, "w:gz") as tar:
        tar.add(folder, folder.name)
    monkeypatch.setattr(CIFAR10, "tgz_md5", hashlib.md5(packed.read_bytes()).hexdigest())
    monkeypatch.setattr(utils, "_get_redirect_url", lambda url, **kwargs: url)
    return packed


def test_a_failed_download_names_both_ways_out_and_the_next_starts_clean(
    archive, cache, monkeypatch
):
    def offline(url, path):
        raise URLError("no network")

    def cut_short(url, path):
        shutil.copy(archive, path)
        os.truncate(path, 50)

    for failure in (offline, cut_short):
        monkeypatch.setattr(utils, "_urlretrieve", failure)
        with pytest.raises(InputError, match=r"--data DIR.*--dataset shapes"):
            load_images("cifar10", None)
        assert [path for path in cache.rglob("*") if path.suffix != ".lock"] == []
    monkeypatch.setattr(utils, "_urlretrieve", lambda url, path: shutil.copy(archive, path))
    digest = load_images("cifar10", None).digest
    monkeypatch.setattr(utils, "_urlretrieve", offline)
    assert load_images("cifar10", None).digest == digest


@pytest.mark.parametrize("inner", ["", CIFAR10.base_folder])
def test_the_official_folder_loads_from_either_level(archive, inner):
    data = load_images("cifar10", archive.parent / "official" / inner)
    assert (data.images[0, 0, 0].tolist(), data.labels.tolist()) == ([10, 20, 30], [1, 0, 1, 0])


def test_a_changed_official_file_is_never_unpickled(archive):
    (archive.parent / "official" / CIFAR10.base_folder / "train_list").write_bytes(b"other")
    with pytest.raises(InputError, match="checksums"):
        load_images("cifar10", archive.parent / "official")


@pytest.mark.parametrize(
    ("dataset", "name"), [("mnist", "MNIST"), ("fashion-mnist", "FashionMNIST")]
)
def test_gray_digits_and_clothes_are_padded_to_our_size(tmp_path, dataset, name):
    (raw := tmp_path / name / "raw").mkdir(parents=True)
    for split in ("train", "t10k"):
        pixels = struct.pack(">4i", 2051, 2, 28, 28) + bytes([9] * 2 * 28 * 28)
        (raw / f"{split}-images-idx3-ubyte").write_bytes(pixels)
        (raw / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2i2B", 2049, 2, 3, 4))
    data = load_images(dataset, tmp_path)
    assert (data.images.shape, data.labels.tolist()) == ((4, 32, 32, 3), [3, 4, 3, 4])
    assert data.images[0, 2:30, 2:30].sum() == data.images[0].sum() == 9 * 28 * 28 * 3


def test_cifar_100_has_its_fine_labels(tmp_path, monkeypatch):
    (folder := tmp_path / CIFAR100.base_folder).mkdir()
    content = {"data": np.zeros((2, 3072), np.uint8), "fine_labels": [99, 0], "names": [""] * 100}
    (folder / "all").write_bytes(pickle.dumps(content))
    md5 = hashlib.md5((folder / "all").read_bytes()).hexdigest()
    for split in ("train_list", "test_list"):
        monkeypatch.setattr(CIFAR100, split, [["all", md5]])
    monkeypatch.setattr(CIFAR100, "meta", {"filename": "all", "key": "names", "md5": md5})
    data = load_images("cifar100", tmp_path)
    assert (data.labels.tolist(), len(data.classes)) == ([99, 0, 99, 0], 100)
    with pytest.raises(InputError, match="has no MNIST"):
        load_images("mnist", tmp_path)


@pytest.fixture
def pictures(tmp_path):
    files = {
        "Train/cat/gray.PNG": Image.new("L", (32, 32), 7),
        "Train/cat/more/deep.png": Image.new("I;16", (32, 32), 9 * 256),
        "Train/dog/large.png": Image.new("RGBA", (50, 40), (1, 2, 3, 255)),
        "test/dog/plain.bmp": Image.new("RGB", (32, 32), (4, 5, 6)),
    }
    root = tmp_path / "pictures"
    for name, image in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        image.save(root / name)
    for stray in ("Train/.DS_Store", "Train/cat/._gray.PNG", "Train/dog/Thumbs.db"):
        (root / stray).write_text("not an image")
    return root


def test_folders_as_people_keep_them_are_decoded_once(pictures, monkeypatch):
    data = load_images("cifar10", pictures)
    assert data.images[:, 5, 5].tolist() == [[7] * 3, [9] * 3, [1, 2, 3], [4, 5, 6]]
    assert (data.labels.tolist(), data.classes, data.train_size) == (
        [0, 0, 1, 1],
        ["cat", "dog"],
        3,
    )
    with monkeypatch.context() as patch:
        patch.delattr(folders, "_read_image")
        assert load_images("cifar10", pictures).digest == data.digest
    Image.new("RGB", (8, 8)).save(pictures / "test/dog/plain.bmp")
    assert load_images("cifar10", pictures).digest != data.digest


def test_bad_folders_are_named(pictures):
    (pictures / "test/dog/broken.jpg").write_text("cut")
    with pytest.raises(InputError, match=r"broken\.jpg"):
        load_images("cifar10", pictures)
    (pictures / "test/dog").rename(pictures / "test/fox")
    with pytest.raises(InputError, match="'fox' has no training images"):
        load_images("cifar10", pictures)
    with pytest.raises(InputError, match="no images in train/<class>/"):
        load_images("cifar10", pictures / "test")


@pytest.mark.skipif("CIFAR10_ARCHIVE" not in os.environ, reason="needs CIFAR-10 as image folders")
def test_real_images_are_learned(tmp_path, monkeypatch):
    shutil.unpack_archive(os.environ["CIFAR10_ARCHIVE"], tmp_path / "images")
    monkeypatch.setenv("TRUST_DQN_DATA", str(tmp_path / "images"))
    results = sweep([Config(rounds=2, alpha=5)], tmp_path / "out")
    assert results.clients.query("round == 1")["samples"].sum() == 49_500
    assert results.rounds["accuracy"].iloc[-1] > 0.25
