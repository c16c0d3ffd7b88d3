"""FedAvg on our clients' images, in pfl or in a plain DataLoader loop.

Usage: image_peers.py DEVICE pfl|pfl-tuned|dataloader WORK.npz. Prints the seconds spent training.
WORK.npz holds the images, each client's share of them, and the participants of each round.
"""

import copy
import json
import os
import sys
import time

import numpy as np
import torch
from torch import nn

BATCH, LR = 32, 0.01


class CNN(nn.Sequential):
    def __init__(self):
        super().__init__(
            *(nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(4096, 128), nn.ReLU(), nn.Linear(128, 10)),
        )

    def loss(self, images, labels):
        return nn.functional.cross_entropy(self(images), labels.long())

    def metrics(self, images, labels):
        return {}  # The peers evaluate nothing, which can only favor them.


def with_pfl(work, tuned, device):
    """`tuned` gives pfl the two switches that it offers: bfloat16 and channels-last."""
    os.environ["PFL_PYTORCH_DEVICE"] = device
    from pfl.aggregate.simulate import SimulatedBackend
    from pfl.aggregate.weighting import WeightByDatapoints
    from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
    from pfl.data import FederatedDataset
    from pfl.data.dataset import Dataset
    from pfl.hyperparam import NNEvalHyperParams, NNTrainHyperParams
    from pfl.model.pytorch import PyTorchModel

    layout = torch.channels_last if tuned else torch.contiguous_format
    images, labels, owners = (
        torch.as_tensor(work[name], device=device) for name in ("images", "labels", "owners")
    )
    images = images.permute(0, 3, 1, 2).div(64).sub(2).contiguous(memory_format=layout)
    schedule = work["schedule"]
    holdings = {c: [images[owners == c], labels[owners == c]] for c in np.unique(schedule)}
    turns = iter(schedule.flat)
    clients = FederatedDataset(lambda client: Dataset(holdings[client]), lambda: next(turns))
    network = CNN().to(device, memory_format=layout)
    copy.deepcopy(network).loss(images[:BATCH], labels[:BATCH]).backward()  # Loads the libraries.
    server = torch.optim.SGD(network.parameters(), 1.0)
    model = PyTorchModel(
        network, torch.optim.SGD, server, amp_dtype=torch.bfloat16 if tuned else None
    )
    started = time.perf_counter()
    FederatedAveraging().run(
        NNAlgorithmParams(len(schedule), 10**6, schedule.shape[1], None),
        SimulatedBackend(clients, None, [WeightByDatapoints()]),
        model,
        NNTrainHyperParams(local_num_epochs=1, local_learning_rate=LR, local_batch_size=BATCH),
        NNEvalHyperParams(local_batch_size=BATCH),
        send_metrics_to_platform=False,
    )
    return time.perf_counter() - started


def with_dataloader(work):
    from PIL import Image
    from torchvision import transforms

    transform = transforms.Compose([transforms.ToTensor(), transforms.Normalize(0.5, 0.25)])
    images, labels, owners = work["images"], work["labels"], work["owners"]

    def collate(indices):
        batch = [transform(Image.fromarray(images[index])) for index in indices]
        return torch.stack(batch), torch.from_numpy(labels[indices])

    model, started = CNN(), time.perf_counter()
    for participants in work["schedule"]:
        total, mean = np.isin(owners, participants).sum(), 0
        for client in participants:
            local, held = copy.deepcopy(model), np.flatnonzero(owners == client)
            optimizer = torch.optim.SGD(local.parameters(), LR)
            for batch in torch.utils.data.DataLoader(held, BATCH, True, collate_fn=collate):
                optimizer.zero_grad()
                local.loss(*batch).backward()
                optimizer.step()
            mean += nn.utils.parameters_to_vector(local.parameters()).detach() * len(held) / total
        nn.utils.vector_to_parameters(mean, model.parameters())
    return time.perf_counter() - started


if __name__ == "__main__":
    device, peer, work = sys.argv[1], sys.argv[2], dict(np.load(sys.argv[3]))
    if peer == "dataloader":
        seconds = with_dataloader(work)
    else:
        seconds = with_pfl(work, peer == "pfl-tuned", device)
    print(json.dumps({"loop_seconds": seconds}))
