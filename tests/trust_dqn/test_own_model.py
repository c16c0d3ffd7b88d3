import numpy as np
import pytest
import torch
from torch import nn

from fedcore.errors import InputError
from trust_dqn.config import Config
from trust_dqn.simulation.attacks import Attack
from trust_dqn.simulation.data.shapes import draw_shapes
from trust_dqn.simulation.extensions import Extensions
from trust_dqn.simulation.trainer import Trainer
from trust_dqn.study import plan, sweep


class Awkward(nn.Module):
    """With `view`, dropout, and frozen, unused, bare and unsaved tensors."""

    def __init__(self, classes, dropout=0.5):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 4, stride=4).requires_grad_(False)
        self.norm, self.unused = nn.BatchNorm2d(4), nn.Linear(2, 2)
        self.offset = nn.Parameter(torch.zeros(256))
        self.register_buffer("gain", torch.tensor(0.5), persistent=False)
        self.dropout, self.output = nn.Dropout(dropout), nn.Linear(256, classes)

    def forward(self, images):
        features = self.norm(self.conv(images)).relu().view(len(images), -1)
        return self.output(self.dropout(features * self.gain + self.offset))


CONFIG = Config(dataset="shapes", model="awkward", rounds=2, device="cpu")


def test_it_trains_as_in_a_plain_loop():
    data, model = draw_shapes(), Awkward(10, dropout=0)
    (run,) = plan([CONFIG])
    with Trainer(run.config, data, build=lambda classes: model) as trainer:
        weights = trainer.initial_weights()
        trainer.train(weights, np.arange(32), Attack(CONFIG))
    images = torch.tensor((data.images[:32] - data.mean) / data.std).float().permute(0, 3, 1, 2)
    loss = nn.functional.cross_entropy(model(images.contiguous()), torch.tensor(data.labels[:32]))
    loss.backward()
    torch.optim.SGD(model.parameters(), CONFIG.lr).step()
    torch.testing.assert_close(weights, trainer.layout.flatten(model.state_dict()))


def test_the_seed_alone_decides_its_defended_run(tmp_path):
    own, tables = Extensions(models={"awkward": Awkward}), []
    for jobs in (1, 2):
        before = torch.manual_seed(jobs).get_state()
        results = sweep([CONFIG], tmp_path / str(jobs), extensions=own, jobs=jobs)
        assert torch.equal(torch.get_rng_state(), before)
        tables.append((results.folder / "clients.csv").read_bytes())
    assert tables[0] == tables[1]
    assert results.clients.query("selected == 1")["belief"].between(0, 1).all()


def test_a_model_that_is_already_built_is_refused(tmp_path):
    with pytest.raises(InputError, match="already built"):
        sweep([CONFIG], tmp_path, extensions=Extensions(models={"awkward": Awkward(10)}))
