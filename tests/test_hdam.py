import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from mosearch import HDAM
from mosearch.family import SpaceConfig
from mosearch.learn.costs import count_params
from mosearch.spaces.hdam import FAMILY, paper


def make(shape=(32, 32, 3), shaped=False, **options):
    return FAMILY.make(SpaceConfig(shape, 10, shaped), FAMILY.options(**options))


def by_the_equations(module, x):
    def embedding(field):
        hidden = (module.squeeze.weight @ field.mean((1, 2)) + module.squeeze.bias).clamp(min=0)
        scores = (module.expand.weight @ hidden + module.expand.bias).exp()
        return scores / scores.sum()

    _, channels, height, width = x.shape
    rows, columns = math.ceil(height * module.share), math.ceil(width * module.share)
    output = torch.zeros_like(x)
    for n, image in enumerate(x):
        for top in range(0, height, rows):
            for left in range(0, width, columns):
                patch = image[:, top : top + rows, left : left + columns]
                coefficient = -(embedding(image) * embedding(patch).log()).sum()
                output[n, :, top : top + rows, left : left + columns] = (
                    patch * coefficient / math.log(channels)
                )
    return output


@settings(max_examples=30)
@given(
    height=st.integers(1, 11),
    width=st.integers(1, 11),
    channels=st.integers(2, 9),
    share=st.sampled_from([1, 1 / 2, 1 / 3, 1 / 4, 1 / 16]),
)
def test_the_module_matches_a_direct_loop_in_value_and_gradient(height, width, channels, share):
    torch.manual_seed(height * width)
    module = HDAM(channels, share).double()
    x = torch.randn(2, channels, height, width, dtype=torch.float64, requires_grad=True)
    ours, expected = module(x), by_the_equations(module, x)
    torch.testing.assert_close(ours, expected)
    inputs = [x, *module.parameters()]
    torch.testing.assert_close(
        *(torch.autograd.grad(y.sin().sum(), inputs) for y in (ours, expected))
    )


def test_coefficients_tell_patches_apart_under_bf16():
    torch.manual_seed(0)
    module, x = HDAM(256, 1 / 4), torch.randn(4, 256, 16, 16).relu()
    exact = module.coefficients(x)
    with torch.autocast("cpu", torch.bfloat16):
        rounded = module.coefficients(x.bfloat16())
    assert len(exact.bfloat16().unique()) <= 3  # what computing them in bf16 would leave
    assert len(rounded.unique()) > 50
    assert (rounded - exact).abs().max() < 0.1 * exact.std()


def test_the_fused_block_keeps_patches_apart_under_bf16():
    torch.manual_seed(0)
    space = make(**paper.RESNET_50)
    block = space.accelerate(space.build(space.largest)).units[0][1]
    seen = []
    block.hdam.excess = lambda y, coefficients: seen.append(coefficients) or y
    x = torch.randn(4, 256, 16, 16).relu()
    with torch.autocast("cpu", torch.bfloat16):
        block.attended(x.bfloat16())
    exact = block.hdam.coefficients(x)
    assert (seen[0] - exact).abs().max() < 0.2 * exact.std()


def test_the_full_network_has_the_papers_genes_and_size_and_trains_without_overflow():
    torch.manual_seed(0)
    space = make(**paper.RESNET_50)
    assert space.sizes == (5,) * 7 + (4,) * 6 + (3,) * 3
    network = space.accelerate(space.build(space.parse("1/16")))
    assert sum(isinstance(module, HDAM) for module in network.modules()) == 16
    assert 23.6e6 < count_params(network) < 23.7e6
    sides, peaks = [], []
    for unit in network.units:
        unit.register_forward_hook(
            lambda _, __, y: (sides.append(y.shape[2]), peaks.append(y.abs().max().item()))[0]
        )
    optimizer = torch.optim.SGD(network.parameters(), 0.1, 0.9)
    for _ in range(2):
        torch.nn.functional.cross_entropy(
            network(torch.randn(4, 3, 32, 32)), torch.arange(4)
        ).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert sides[:4] == [16, 16, 8, 4]
    assert max(peaks) < 1e3
    assert all(parameter.isfinite().all() for parameter in network.parameters())


def test_every_choice_is_a_different_patch_on_the_default_data():
    space = make((8, 8, 1))
    top = tuple(size - 1 for size in space.sizes)
    assert space.repair(top) == top


def test_shares_that_make_the_same_patch_are_one_genome():
    space = make(side=8, stride=1)
    assert space.parse("4432") == space.parse("3321")


@pytest.mark.parametrize("attention", ["se", "cbam"])
def test_controls_add_the_usual_parameters(attention):
    counts = [
        count_params((s := make(**paper.RESNET_50, attention=a)).build(s.baseline))
        for a in ("none", attention)
    ]
    assert counts[0] == pytest.approx(23.52e6, abs=1e4)
    assert counts[1] - counts[0] == pytest.approx(2.53e6, abs=1e4)
