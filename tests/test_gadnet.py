import numpy as np
import pytest
import torch
import torch.nn.functional as F
import torchvision
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from mosearch import spaces
from mosearch.family import SpaceConfig
from mosearch.learn import supernet
from mosearch.learn.costs import count_params
from mosearch.spaces import kernels
from mosearch.spaces.gadnet import FAMILY, paper, table2


def make(shape=(32, 32, 3), shaped=False, classes=10, **options):
    return FAMILY.make(SpaceConfig(shape, classes, shaped), FAMILY.options(**options))


def masked_forward(dense, space, genome, x):
    """Eq. 5, from the genome's bits: the all-ones network, with zeros for unread channels."""
    bits, x = list(genome), dense.stem(x)
    for b, block in enumerate(dense.blocks):
        widths = [x.shape[1]]
        for layer in block.layers:
            if space.options.coding == "channel":
                mask = [bits.pop(0) for _ in range(x.shape[1])]
            else:
                mask = np.repeat([bits.pop(0) for _ in widths] if len(widths) > 1 else [1], widths)
            y = x
            for name, module in layer.named_children():
                y = module(y * torch.tensor(mask)[:, None, None] if name == "conv" else y)
            x = torch.cat([x, y], 1)
            widths.append(y.shape[1])
        if b < len(dense.transitions):
            t = dense.transitions[b]
            if space.kind == "separable":
                x = t(x)
            else:  # in the paper's order: convolution, then pooling
                x = F.avg_pool2d(
                    t.conv(t.before(x).relu() if space.kind == "bc" else x), 2, ceil_mode=True
                )
    assert not bits
    return dense.head(x)


@pytest.mark.parametrize("kind", ["plain", "separable", "bc"])
@given(
    seed=st.integers(0, 999),
    coding=st.sampled_from(["layer", "channel"]),
    layers=st.integers(2, 5),
    blocks=st.integers(1, 3),
)
def test_regrouped_compact_and_masked_networks_agree(kind, seed, coding, layers, blocks):
    space = make(
        (7, 10, 3), kind=kind, coding=coding, layers=layers, blocks=blocks, growth=3, stem=4
    )
    genome = space.repair(tuple(np.random.default_rng(seed).integers(space.sizes).tolist()))
    torch.manual_seed(seed)
    dense, x = space.build(space.largest).double(), torch.randn(4, 3, 7, 10).double()
    for parameter in dense.parameters():
        parameter.data.normal_()
    expected = masked_forward(dense, space, genome, x)
    expected.square().sum().backward()
    for network in space.build(genome).double(), space.accelerate(space.build(genome).double()):
        supernet.inherit(network, space, genome, dense.state_dict())
        output = network(x)
        output.square().sum().backward()
        torch.testing.assert_close(output, expected)
        own = dict(network.named_parameters())
        for name, index in supernet.indices(space, genome, own).items():
            # Eq. 6: the same gradient where a bit is on, and none where it is off.
            scattered = torch.zeros_like(dense.get_parameter(name))
            scattered[index] = own[name].grad
            torch.testing.assert_close(
                scattered, dense.get_parameter(name).grad, atol=1e-5, rtol=1e-6
            )


@pytest.mark.parametrize("channels", [1, 4, 12, 24])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_cpu_kernels_equal_the_standard_modules(channels, dtype):
    torch.manual_seed(0)
    x = (torch.randn(64, channels, 32, 32) * 2 + torch.arange(32) / 8).to(
        dtype, memory_format=torch.channels_last
    )
    weights, results = torch.randn(64, channels, 16, 16), []
    for fast in False, True:
        network = nn.Sequential(nn.BatchNorm2d(channels), nn.AvgPool2d(2, ceil_mode=True))
        network[0].weight.data += torch.arange(channels) / 10
        if fast:
            kernels.swap_in_kernels(network)
            assert [type(m) for m in network] == [kernels.NarrowNorm, kernels.Halving]
        leaf = (x if fast else x.float()).clone().requires_grad_()
        output = network(leaf)
        (output * weights).sum().backward()
        norm = network[0]
        results.append(
            [
                output,
                leaf.grad,
                norm.weight.grad / 100,
                norm.bias.grad / 100,
                norm.running_mean,
                norm.running_var,
                network.eval()(leaf),
            ]
        )
    tolerance = 1e-4 if dtype == torch.float32 else 0.04
    for plain, fast in zip(*results, strict=True):
        torch.testing.assert_close(fast.float(), plain, atol=tolerance, rtol=tolerance)


def test_the_papers_genome_has_162_bits_and_channel_coding_follows_eq_1():
    assert make(**paper.PROTOCOL.options).sizes == (2,) * 162
    assert len(make(coding="channel", blocks=1, layers=12, growth=12, stem=24).genes) == 1080


def test_table_2_has_76_connections_and_82_once_repaired():
    space = make(**paper.PROTOCOL.options)
    assert table2.genome(space.layers).count("1") + 3 == 76
    assert sum(space.parse("table2")) + 3 == 82


@pytest.mark.parametrize(
    ("name", "millions"),
    [
        ("12-dense", 0.77),
        ("32-dense", 4.88),
        ("bc-dense", 2.46),
        ("12", 0.62),
        ("32", 3.93),
        ("bc", 2.08),
    ],
)
def test_the_papers_six_parameter_counts(name, millions):
    model = paper.MODELS[f"gadnet-{name}"]
    space = make(**model.options)
    assert count_params(space.build(space.parse(model.genome))) / 1e6 == pytest.approx(
        millions, abs=0.0075
    )


def test_a_layer_with_no_input_reads_the_blocks_input_and_its_predecessor():
    space = make(blocks=1, layers=4)
    assert space.format(space.parse("01" + "000" + "0100")) == "01" + "101" + "0100"


def test_shapes_span_a_wide_range_and_a_genome_is_physically_smaller():
    space = make(shaped=True)
    counts = [count_params(space.build(genome)) for genome in space.starts()]
    assert counts == sorted(counts)
    assert counts[-1] > 20 * counts[0]


@pytest.mark.parametrize(
    ("space", "model"), [("gadnet", "densenet121"), ("hdam", "resnet50"), ("hdam", "resnet18")]
)
def test_the_unpruned_genome_reproduces_a_published_network(space, model):
    torch.manual_seed(0)
    reference, x = getattr(torchvision.models, model)(), torch.randn(2, 3, 64, 64)
    reference(x)  # moves the BN statistics off their defaults
    family = spaces.family(space)
    options, weights = family.adopt(reference.state_dict())
    made = family.make(SpaceConfig((64, 64, 3), 1000, side=64), family.options(**options))
    network = made.build(made.baseline)
    network.load_state_dict(weights)
    torch.testing.assert_close(network.eval()(x), reference.eval()(x), atol=1e-3, rtol=1e-3)
