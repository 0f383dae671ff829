"""Networks and weights that others wrote."""

import pytest
import timm
import torch
import torchvision
from timm.layers import BatchNormAct2d
from torch import nn

from mosearch import InputError, spaces
from mosearch.family import SpaceConfig
from mosearch.learn import published
from mosearch.learn.batches import Normalise
from mosearch.learn.costs import count_flops
from mosearch.weights import save_weights

IMAGE = torch.zeros(1, 3, 8, 8)


def test_subclassed_layers_count_as_their_bases():
    def network(conv, norm, pool, linear):
        return nn.Sequential(conv(3, 4, 3), norm(4), pool(2), nn.Flatten(), linear(36, 5))

    kinds = nn.Conv2d, nn.BatchNorm2d, nn.AvgPool2d, nn.Linear
    subclasses = [type("Mine", (kind,), {}) for kind in kinds]
    with_children = [nn.Conv2d, BatchNormAct2d, *kinds[2:]]
    for modules_only in False, True:
        for layers in kinds, subclasses, with_children:
            flops = count_flops(network(*layers), IMAGE, modules_only)
            assert flops == 144 * 27 + 144 * 4 + 36 + 180


def test_a_transposed_convolution_counts_once():
    assert count_flops(nn.ConvTranspose2d(3, 4, 2, 2), IMAGE) == 64 * 3 * 4 * 4


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("flatten", "channels_last"),
    [
        ("x.view(len(x), -1)", False),
        ("x.view(len(x), -1) if self.training else x.flatten(1)", False),
        ("x.flatten(1)  # not .view(", True),
    ],
)
def test_an_imported_model_gets_the_layout_that_it_needs(
    flatten, channels_last, channels, tmp_path, monkeypatch
):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / f"{tmp_path.name}.py").write_text(
        "from torch import nn\n"
        "class Net(nn.Sequential):\n"
        "    def forward(self, x):\n"
        "        x = self.map = super().forward(x)\n"
        f"        return {flatten}\n"
    )
    (tmp_path / "space.py").write_text(
        f"from {tmp_path.name} import Net, nn\n"
        "GENES = {'width': [4]}\n"
        "def build(genes, shape, classes):\n"
        "    return Net(nn.Conv2d(shape[0], 4, 3), nn.BatchNorm2d(4))\n"
    )
    family = spaces.family(str(tmp_path / "space.py"))
    network = family.make(SpaceConfig((8, 8, channels), 2), family.options()).build((0,))
    assert network[1].num_batches_tracked == 0
    normalise = Normalise([0] * channels, [1] * channels)
    assert network(normalise(torch.zeros(2, 8, 8, channels, dtype=torch.uint8))).shape == (2, 144)
    assert network.map.is_contiguous(memory_format=torch.channels_last) == channels_last


def weights_of(name):
    with torch.device("meta"):
        if name.startswith("tv_"):
            return torchvision.models.get_model(name[3:]).state_dict()
        return timm.create_model(name, pretrained=False).state_dict()


@pytest.mark.parametrize(
    ("space", "name"),
    [("hdam", "resnet18"), ("hdam", "tv_resnet50"), ("gadnet", "densenet121")],
)
def test_plain_published_networks_are_adopted_whole(space, name):
    weights = weights_of(name)
    assert len(spaces.family(space).adopt(weights)[1]) == len(weights)


@pytest.mark.parametrize(
    ("space", "name"),
    [
        *(("hdam", n) for n in ("seresnet50", "resnet50_gn", "ecaresnet50d", "resnet18d")),
        *(("gadnet", n) for n in ("densenet169", "densenetblur121d")),
    ],
)
def test_their_variants_are_refused(space, name):
    with pytest.raises(InputError, match="another network's"):
        spaces.family(space).adopt(weights_of(name))


def test_weights_that_hold_blur_filters_are_refused():
    with torch.device("meta"):
        network = timm.create_model("resnetblur50", pretrained=False)
    with pytest.raises(InputError, match="filt"):
        spaces.family("hdam").adopt(network.state_dict() | dict(network.named_buffers()))


def test_a_variant_with_a_plain_networks_tensors_is_known_by_its_config(tmp_path):
    save_weights(file := tmp_path / "model.safetensors", {"conv1.weight": torch.ones(1)})
    (tmp_path / "config.json").write_text('{"architecture": "resnet50"}')
    assert list(published.fetch(str(file))) == ["conv1.weight"]
    (tmp_path / "config.json").write_text('{"architecture": "resnetblur50"}')
    with pytest.raises(InputError, match="resnetblur50"):
        published.fetch(str(file))
