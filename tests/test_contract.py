"""What every search space keeps to."""

import itertools
import json
import pickle
import zlib

import numpy as np
import pytest
import torch
from conftest import EXAMPLE
from hypothesis import given
from hypothesis import strategies as st
from timm.layers import BatchNormAct2d
from torch import nn

from mosearch import spaces
from mosearch.family import SIZES, SpaceConfig
from mosearch.learn import supernet
from mosearch.learn.costs import count_flops
from mosearch.spaces.table import TableSpace

SHAPE = 13, 10, 3
BACKBONES = [
    {"source": name, "revision": "", "licence": "", "architecture": name, "taps": taps}
    | {"mean": (0, 0, 0), "std": (1, 1, 1), "sizes": [SHAPE[:2], (32, 32)][:sizes]}
    for name, sizes, taps in [
        ("test_efficientnet", 1, ("blocks.2.0.bn1", "blocks.3.0.bn1", "blocks.4.0.bn1", "")),
        ("test_resnet", 2, ("layer2.0", "layer3.0", "")),
    ]
]
CASES = {
    "gadnet": ("gadnet", False, {"layers": 3}),
    "gadnet shapes": ("gadnet", True, {}),
    "gadnet narrow": ("gadnet", True, {"stem": 16, "growth": (16, 32, 48)}),
    "gadnet bc shapes": ("gadnet", True, {"kind": "bc", "blocks": 2}),
    "gadnet mobile": ("gadnet", False, {"kind": "mobile", "layers": 3, "blocks": 2}),
    "gadnet channels": ("gadnet", False, {"coding": "channel", "layers": 2, "stem": 4}),
    "gadnet published": (
        "gadnet",
        True,
        {"published": True, "kind": "bc", "layers": (4, 6), "side": 48, "stride": "imagenet"},
    ),
    "hdam": ("hdam", False, {}),
    "hdam shapes": ("hdam", True, {"depths": (2, 1, 2, 2)}),
    "hdam published": (
        "hdam",
        True,
        {"published": True, "depths": (2, 2, 2, 2), "side": 48, "stride": "imagenet"},
    ),
    "hdam cbam": ("hdam", True, {"attention": "cbam", "kind": "basic"}),
    "transfer": ("transfer", True, {"backbones": BACKBONES}),
    "example": (EXAMPLE, False, {}),
}
seeds = st.integers(0, 10_000)


def make(case):
    name, shaped, options = CASES[case]
    family = spaces.family(name)
    return family.make(SpaceConfig(SHAPE, 5, shaped), family.options(**options))


@pytest.fixture(scope="module", params=CASES)
def space(request):
    return make(request.param)


@pytest.fixture(scope="module", params=[*CASES, "table"])
def any_space(request, tmp_path_factory):
    if request.param != "table":
        return make(request.param)
    path = tmp_path_factory.mktemp("table") / "table.csv"
    genomes = list(itertools.product("123", repeat=3))[::2]
    path.write_text(
        "genome,acc,flops\n"
        + "".join(f"{''.join(g)},{50 + n},{n + 1}\n" for n, g in enumerate(genomes))
    )
    return TableSpace(path)


def drawn(space, seed):
    return space.repair(tuple(np.random.default_rng(seed).integers(space.sizes).tolist()))


@given(seed=seeds)
def test_repair_settles_and_text_round_trips(any_space, seed):
    genome = drawn(any_space, seed)
    assert all(0 <= gene < size for gene, size in zip(genome, any_space.sizes, strict=True))
    assert any_space.repair(genome) == genome
    assert any_space.parse(any_space.format(genome)) == genome
    assert all(any_space.repair(start) == start for start in any_space.starts())


@given(seed=seeds)
def test_the_fast_network_equals_the_compact_one_and_uses_every_weight(space, seed):
    genome, x = drawn(space, seed), torch.randn(3, SHAPE[2], *SHAPE[:2], dtype=torch.float64)
    compact, fast = space.build(genome).double(), space.accelerate(space.build(genome).double())
    fast.load_state_dict(compact.state_dict())
    results = []
    for network in compact, fast:
        output = network(x)
        results.append(
            (output, torch.autograd.grad(output.sin().sum(), list(network.parameters())))
        )
    assert results[0][0].shape == (3, 5)
    torch.testing.assert_close(*results, atol=1e-6, rtol=1e-6)
    torch.testing.assert_close(fast.eval()(x), compact.eval()(x), atol=1e-6, rtol=1e-6)


@given(seed=seeds)
def test_weights_handed_back_are_inherited_again(space, seed):
    if space.largest is None:
        assert space.columns(drawn(space, seed)) == {}
        return
    genome = drawn(space, seed)
    own, shared, heir = (
        space.build(genome).state_dict(),
        space.build(space.largest).state_dict(),
        space.build(genome),
    )
    supernet.inherit(heir, space, genome, supernet.merged(own, space, genome, shared))
    torch.testing.assert_close(heir.state_dict(), own)


def test_flops_agree_with_an_independent_count(space):
    network, image = space.build(drawn(space, 1)).eval(), torch.zeros(1, SHAPE[2], *SHAPE[:2])
    with torch.utils.flop_counter.FlopCounterMode(display=False) as counter:
        others = []
        # Besides products, thop counts 4 for a BN element and 11 for a resized one.
        weights = {nn.BatchNorm2d: 4, BatchNormAct2d: 4, nn.Upsample: 11}
        for module in network.modules():
            module.register_forward_hook(
                lambda m, x, y: others.append(weights.get(type(m), 0) * y.numel())
            )
        network(image)
    expected = counter.get_total_flops() // 2 + sum(others)
    assert expected <= count_flops(space.build(drawn(space, 1)), image) <= 1.05 * expected  # pools
    both = {
        count_flops(space.build(drawn(space, 1)), image, o) for o in (False, space.modules_only)
    }
    assert len(both) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_flops_are_the_same_on_cuda(space):
    genome, image = drawn(space, 1), torch.zeros(1, SHAPE[2], *SHAPE[:2])
    assert count_flops(space.build(genome), image) == count_flops(
        space.build(genome).cuda(), image.cuda()
    )


def test_a_space_can_be_sent_to_a_worker_and_drawn(space):
    copy, genome = pickle.loads(pickle.dumps(space)), drawn(space, 2)
    assert str(copy.build(genome)) == str(space.build(genome))
    for row in json.loads(json.dumps(space.diagram(genome))):
        assert all(0 <= node < len(row["nodes"]) for edge in row["edges"] for node in edge)


@pytest.mark.parametrize("name", ["gadnet", "hdam"])
@pytest.mark.parametrize("shaped", [False, True])
def test_settled_options_make_the_same_space_whatever_the_size(name, shaped):
    family = spaces.family(name)
    first = family.make(SpaceConfig(SHAPE, 5, shaped, 2), family.options())
    again = family.make(
        SpaceConfig(SHAPE, 5, shaped, SIZES - 1),
        family.options(**json.loads(json.dumps(first.resolved_options))),
    )
    assert again.genes == first.genes
    assert str(again.build(again.largest)) == str(first.build(first.largest))


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        (
            "gadnet",
            {
                "kind": "separable",
                "layers": (2, 3, 4),
                "growth": (32, 64, 96),
                "stem": 32,
                "stride": 2,
            },
            582956545,
        ),
        (
            "gadnet",
            {"layers": (2, 3, 4), "growth": (16, 32, 48), "stem": 16, "hidden": 128},
            2751816455,
        ),
        ("transfer", {"backbones": BACKBONES}, 2338292742),
        ("hdam", {"width": 8, "depths": (1, 1, 1, 1), "side": 64}, 4130955644),
        ("hdam", {"width": 16, "depths": (1, 2, 2, 1), "stride": 2}, 1572836368),
    ],
)
def test_a_stored_genome_keeps_its_meaning(name, options, expected):
    """Stored models are rebuilt from their options and genome. A change here needs a migration."""
    family = spaces.family(name)
    space = family.make(SpaceConfig((32, 32, 3), 10, True), family.options(**options))
    network = space.build(drawn(space, 3))
    shapes = [(key, list(tensor.shape)) for key, tensor in network.state_dict().items()]
    assert (
        zlib.crc32(json.dumps([[(g.name, g.choices) for g in space.genes], shapes]).encode())
        == expected
    )


@pytest.mark.parametrize("name", ["gadnet", "hdam"])
@pytest.mark.parametrize("shape", [(1, 1, 1), (3, 40, 1), (1024, 1024, 3)])
def test_networks_adapt_to_any_image_size(name, shape):
    family = spaces.family(name)
    for shaped in False, True:
        settled = family.make(SpaceConfig(shape, 2, shaped), family.options()).resolved_options
        space = family.make(SpaceConfig(shape, 2, shaped), family.options(**settled))
        network = space.accelerate(space.build(space.at_level(0.5)))
        assert network(torch.randn(2, shape[2], *shape[:2])).shape == (2, 2)
