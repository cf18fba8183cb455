import numpy as np
import pytest
import torch

from storykin.encoders.checkpoint import BertCheckpoint
from storykin.encoders.network import Packed, StoryNetwork
from storykin.training.distill.pruning import prune, sensitivities
from tests.stories import TEXTS, write_tiny_bert


def network_and_reader(folder, seed):
    checkpoint = BertCheckpoint.open(write_tiny_bert(folder, seed=seed), "tiny", {})
    network = StoryNetwork(checkpoint, None, {})
    stories = checkpoint.windower(None).windows(TEXTS)
    owners = [owner for owner, story in enumerate(stories) for _ in story]
    batch = Packed.of([window for story in stories for window in story], owners, torch.device("cpu"))
    return network, lambda: network.vectors(*network(batch, len(stories)))


def work(network):
    return sum(weight.numel() for weight in network.layers.parameters() if weight.ndim == 2)


@pytest.mark.parametrize("seed", range(3))
def test_units_that_others_can_stand_in_for_go_first_and_are_not_missed(tmp_path, seed):
    network, read = network_and_reader(tmp_path / "tiny", seed)
    idle_head, copies = network.layers[0].mix, network.layers[1].widen
    idle_head.weight[:, :16] = 0
    copies.weight[48:], copies.bias[48:] = copies.weight[:16], copies.bias[:16]
    before, whole = read(), work(network)

    adapter = prune(network, sensitivities(network, (read() for _ in range(8))), 1 - 3000 / whole, {})

    assert whole - work(network) == 4 * 16 * 32 + 2 * 16 * 32
    assert adapter["encoder.layer.0.attention.self.key.bias.rows"].tolist() == list(range(16, 32))
    assert sorted(adapter["encoder.layer.1.output.dense.weight.columns"] % 48) == list(range(48))
    np.testing.assert_allclose(read(), before, atol=0.01)


@pytest.mark.parametrize(("keep", "least", "most"), [(1, 1, 1), (0.7, 0.55, 0.7), (0.01, 3 / 8, 3 / 8)])
def test_no_more_work_is_left_than_asked_for_but_every_layer_keeps_some(tmp_path, keep, least, most):
    network, read = network_and_reader(tmp_path / "tiny", 0)
    whole = work(network)
    prune(network, sensitivities(network, (read() for _ in range(2))), keep, {})
    assert least <= work(network) / whole <= most
    assert read().isfinite().all()
