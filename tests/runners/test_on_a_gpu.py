"""What only a real card can show. Skipped without one."""

import pytest
import torch
from support.cifar_files import examples

from ledger.runners.crossover import rules, trainer, training
from ledger.runners.crossover.network import ARCHITECTURES, build
from ledger.runners.crossover.rule import Batch
from ledger.runners.equilibrium import learner
from ledger.runners.equilibrium.settings import Settings

pytestmark = pytest.mark.skipif("not torch.cuda.device_count()")

CPU, CUDA = torch.device("cpu"), torch.device("cuda")
METHODS = list(rules.bundled())


def make_rule(method, device, **params):
    params = {"network": "miniCNN", "rate": 0.003, "epochs": 1, "seed": 5} | params
    return training.make_rule({"method": method, "batch_size": 20} | params, device)


@pytest.mark.parametrize("method", METHODS)
def test_a_rule_teaches_the_same_as_on_the_cpu(method):
    def gradients(device):
        rule = make_rule(method, device)
        narrow = build(ARCHITECTURES["VGG16"], 5, width=1 / 16, device=device, dtype=torch.float64)
        rule = type(rule)(narrow, rule.settings)
        data = trainer.Split.on_device(examples(64), CPU)
        images, targets = map(narrow.place, data.plain(0, 64))
        # Noise parts the ties of a plain background, which rounding would otherwise decide.
        images += narrow.place(torch.rand(images.shape, generator=torch.manual_seed(0)))
        rule.calibrate(images, targets)
        rule.begin(rule.phases() - 1)
        chance = trainer.probe(rule, data, 64).chance.to(device)
        return [tensor.cpu() for tensor in rule.teach(Batch(images, targets, chance)).gradients]

    torch.testing.assert_close(gradients(CUDA), gradients(CPU), rtol=1e-7, atol=1e-10)


@pytest.mark.parametrize("method", METHODS)
def test_a_rule_learns_the_same_bits_as_a_graph(method, monkeypatch):
    def learned():
        rule = make_rule(method, CUDA)
        data = trainer.Split.on_device(examples(80), CUDA)
        rule.calibrate(data.images, data.targets)
        before = rule.network.parameters[-2].clone()
        trainer.Trainer(rule, data, rule.phases() - 1).run_epoch(0)
        assert not torch.equal(before, rule.network.parameters[-2])
        return rule.learned()

    replayed = learned()
    monkeypatch.setattr(trainer, "capture", lambda step, _: step)
    assert all(map(torch.equal, replayed, learned()))


@pytest.mark.parametrize("name", ["conv28", "conv32"])
def test_equilibrium_learns_the_same_bits_as_a_graph(name, monkeypatch):
    training.set_precision(CUDA, tf32_convolutions=True, tf32_products=False)

    def learned():
        pupil = learner.Learner(Settings.parse({"network": name}), CUDA)
        pupil.prepare([128], [])
        pupil.begin_epoch(0)
        shape = (3, 128, *pupil.network.layers[0].input_shape)
        for images in torch.randn(shape, generator=torch.manual_seed(0)).to(CUDA):
            pupil.train(images, torch.eye(10, device=CUDA).repeat(13, 1)[:128])
        return pupil.learned

    replayed = learned()
    monkeypatch.setattr(learner, "capture", lambda step, _: step)
    assert all(map(torch.equal, replayed, learned()))


def test_a_cell_computes_on_the_card_that_its_attempt_names(project):
    body = """
        import torch
        uuid = torch.cuda.get_device_properties(cell.device).uuid
        return {'score': torch.ones(3, device=cell.device).sum(), 'card': f'GPU-{uuid}'}
    """
    project.ledger("run", project.study(body, seeds={"seed": [1]}), "--gpu", 0, "--share")
    (cell,) = project.api.cells("study")
    assert cell["metrics"] == {"score": 3, "card": project.attempts()[0][0]["device"]}
