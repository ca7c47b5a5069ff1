import numpy as np
import pytest
import torch
import torch.nn.functional as F

from ledger import Cell
from ledger.runners.nets import batches, checkpoint
from ledger.runners.nets.device import capture
from ledger.runners.nets.layers import Conv, Dense
from ledger.runners.nets.settings import StrictSettings
from ledger.runners.nets.sgd import MomentumSGD, cosine


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, generator=batches.stream(0, *shape))


LAYERS = {
    "pooled": lambda: Conv(normal(4, 3, 3, 3), normal(4), side=6, padding=1),
    "one channel": lambda: Conv(normal(4, 1, 5, 5), normal(4), side=8),
    "odd side": lambda: Conv(normal(4, 2, 3, 3), normal(4), side=7),
    "unpooled": lambda: Conv(normal(4, 3, 3, 3), normal(4), side=6, padding=1, pooled=False),
    "dense on maps": lambda: Dense(normal(12, 4), normal(4), input_shape=(3, 2, 2)),
    "dense": lambda: Dense(normal(12, 4), normal(4)),
}


@pytest.mark.parametrize("kind", LAYERS)
def test_adjoints_match_autodiff(kind):
    layer = LAYERS[kind]()
    below, above = normal(5, *layer.input_shape), normal(5, *layer.output_shape)
    winners = layer.forward(below)[1]
    down = layer.transpose(above, winners)
    by_weight, by_bias = layer.correlate(above, below, winners)

    leaves = [tensor.requires_grad_() for tensor in (below, layer.weight, layer.bias)]
    expected = torch.autograd.grad((above * layer.forward(below)[0]).sum(), leaves)
    torch.testing.assert_close((down, by_weight * 5, by_bias * 5), expected)


def test_the_first_of_equal_entries_wins_a_pool():
    layer = Conv(torch.ones(1, 1, 1, 1), torch.zeros(1), side=2)
    drive, winners = layer.forward(torch.tensor([[[[0.0, 3], [3, 3]]]]))
    assert layer.unpool(drive, winners).flatten().tolist() == [0, 3, 0, 0]


def test_sgd_matches_torch():
    ours, theirs = [normal(3, 2), normal(2)], [normal(3, 2), normal(2)]
    optimiser = MomentumSGD(ours, [0.1, 0.03], momentum=0.9, decay=0.01)
    groups = [{"params": [p], "lr": rate} for p, rate in zip(theirs, [0.1, 0.03], strict=True)]
    reference = torch.optim.SGD(groups, momentum=0.9, weight_decay=0.01)
    for _ in range(3):
        optimiser.step([p.sin() for p in ours])
        for p in theirs:
            p.grad = p.sin()
        reference.step()
    torch.testing.assert_close(ours, theirs, rtol=1e-14, atol=0)


def test_cosine_runs_from_start_to_end_and_stays():
    assert [cosine(3, 1, progress) for progress in (0, 0.5, 1, 1.5)] == [3, 2, 1, 1]


def test_warming_up_leaves_no_trace():
    count = torch.zeros(())
    step = capture(lambda: count.add_(1), [count])
    assert count == 0
    step()
    assert count == 1


def test_streams_differ_by_seed_and_purpose_only():
    def draw(*key):
        return torch.rand(1, generator=batches.stream(*key)).item()

    keys = [(0, "a"), (0, "b"), (0, "a", 1), (1, "a"), (2**64, "a")]
    assert len({draw(*key) for key in keys}) == len(keys)
    assert draw(0, "a") == draw(0, "a")


def test_augment_gives_every_crop_and_mirror_of_the_right_image(monkeypatch):
    monkeypatch.setattr(batches, "GATHER_IMAGES", 64)
    images = normal(2, 3, 5, 5)
    order = torch.arange(400) % 2
    views = {}
    for index, row, column, flip in np.ndindex(2, 3, 3, 2):
        crop = images[index, :, row : row + 3, column : column + 3]
        views[(crop.flip(2) if flip else crop).numpy().tobytes()] = index
    result = batches.augment(images, order, batches.stream(0), side=3)
    seen = [image.numpy().tobytes() for image in result]
    assert [views[image] for image in seen] == order.tolist()
    assert set(seen) == set(views)
    plain = batches.augment(images, order, batches.stream(0), side=5, mirror=False)
    assert torch.equal(plain, images[order])


def test_normalise_scales_each_channel():
    pixels = np.array([[[[0, 255], [51, 102]]]], np.uint8)
    images = batches.normalise(pixels, [0.2, 0.4], [0.1, 0.2], device=torch.device("cpu"))
    assert F.l1_loss(images, torch.tensor([[[[-2.0, 0]], [[3, 0]]]])) < 1e-6


def test_settings_name_every_fault():
    class Settings(StrictSettings):
        epochs: int
        rate: float
        seed: int

    assert Settings.parse({"epochs": 1, "rate": 1, "seed": 2**64}).rate == 1.0
    with pytest.raises(ValueError, match=r"'epochs' is '3'.*'seed' is required.*mean 'rate'"):
        Settings.parse({"epochs": "3", "rate": 0.1, "rat": 1})


def test_a_checkpoint_survives_an_attempt_that_saved_nothing(tmp_path):
    previous = None
    for attempt in "abc":
        (tmp_path / attempt).mkdir()
        cell = Cell({}, dir=tmp_path / attempt, previous=previous)
        found = checkpoint.resume(cell)
        if previous is None:
            assert found is None
            checkpoint.save(cell, {"epoch": 4})
        previous = cell.dir
    assert found == {"epoch": 4}
