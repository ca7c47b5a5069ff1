"""conv28's fast paths on a CPU, held to direct sums in float64."""

from unittest.mock import Mock

import pytest
import torch

from ledger.runners.equilibrium import spectral
from ledger.runners.equilibrium.network import Network
from ledger.runners.equilibrium.settings import Settings
from ledger.runners.nets.layers import Conv

CPU = torch.device("cpu")

pytestmark = pytest.mark.skipif(not spectral.pays_off(CPU), reason="no oneDNN on x86")


def test_the_layer_is_as_exact_as_float32_allows_and_follows_its_weight():
    generator = torch.Generator().manual_seed(0)
    weight = torch.randn(64, 32, 5, 5, generator=generator) / 28
    fast = spectral.SpectralConv(weight, torch.ones(64))
    for count in (3, spectral.EXAMPLES_AT_ONCE, 1):
        fast.weight.mul_(-1)
        exact = Conv(fast.weight.double(), fast.bias.double(), side=12)
        below = torch.rand(count, 12, 12, 32, generator=generator).permute(0, 3, 1, 2)
        drive, winners = fast.forward(below)
        assert (drive - exact.forward(below.double())[0]).abs().max() < 2e-6
        down = exact.transpose(drive.double(), winners)
        assert (fast.transpose(drive, winners) - down).abs().max() < 2e-6


def free_then_nudged(network, count):
    generator = torch.Generator().manual_seed(0)
    images, beta, targets = (
        torch.randn(count, *shape, generator=generator).to(network.parameters[0])
        for shape in [(1, 28, 28), (1,), (10,)]
    )
    free = network.relax(network.present(images, network.resting_states(count)), 2)
    nudged = network.relax(free, 2, (beta / 4, targets))
    return [*nudged.states, *nudged.drives, nudged.winners[1]]


@pytest.mark.skipif(not spectral.can_compile(), reason="no C++ compiler")
def test_the_compiled_iteration_follows_direct_sums_and_repeats_itself(monkeypatch):
    # Trying out each of the processor's instruction sets takes as long as the compilation.
    monkeypatch.setattr("torch._inductor.config.cpp.vec_isa_ok", True)
    from ledger.runners.equilibrium import fused

    monkeypatch.setattr(fused, "iterate", Mock(wraps=fused.iterate))
    fast = Network(Settings.parse({"compile": True, "batch_size": 4}), CPU)
    monkeypatch.setattr(spectral, "pays_off", lambda _: False)
    exact = Network(Settings.parse({"precision": "float64"}), CPU)
    # A weight of zero makes every window a tie. Nine examples are two parts and a rest.
    for factor, count in [(1, 4), (-1, 9), (0, 4)]:
        for network in (fast, exact):
            network.layers[1].weight.mul_(factor)
        found = free_then_nudged(fast, count)
        assert all(map(torch.equal, found, free_then_nudged(fast, count)))
        for ours, expected in zip(found, free_then_nudged(exact, count), strict=True):
            assert (ours - expected).abs().max() < 2e-6
    assert fused.iterate.call_count == 16
