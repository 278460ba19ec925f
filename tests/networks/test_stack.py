from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from scripts.networks import Segmenter
from scripts.networks.stack import FIGURES, StackTransformer, recorded_tokens
from scripts.training import initialise
from scripts.training.handlers.stacks import depth_cm

from ..helpers import ROOT


@pytest.fixture
def stack():
    stack = StackTransformer(token_width=8, depth=2).eval()
    torch.nn.init.normal_(stack.answer.weight)
    return lambda summaries, places: torch.stack(stack(summaries[None], torch.tensor([places])))[:, 0]


def summaries(slices):
    return torch.randn(slices, 3, FIGURES + 16)


def test_a_reversed_or_moved_stack_gives_the_same_answers(stack):
    seen = summaries(4)
    answers = stack(seen, [0.0, 7, 14, 28])
    torch.testing.assert_close(stack(seen.flip(0), [100.0, 114, 121, 128]).flip(1), answers, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(stack(seen, [0.0, 14, 28, 56]), answers, atol=0.01)


@pytest.mark.parametrize("slices", [1, 3])
def test_a_blank_slice_is_as_if_it_were_not_there(stack, slices):
    seen, places = summaries(slices + 1), [0.0, 20, 30][:slices]
    with_blank = stack(seen, [*places, torch.nan])
    torch.testing.assert_close(with_blank[:, :-1], stack(seen[:-1], places), atol=1e-4, rtol=1e-4)


def test_another_threads_tokens_are_not_recorded():
    network = Segmenter("test_vit", 1, grid=4)
    with recorded_tokens(network) as passes, ThreadPoolExecutor() as pool:
        pool.submit(network, torch.rand(3, 1, 32, 32)).result()
        network(torch.rand(2, 1, 32, 32))
    assert [len(patches) for patches, _ in passes] == [2]


def test_depths_by_hand():
    held = torch.tensor([[False, True, True, True, False], [False] * 5]).T
    depths = depth_cm(held, 8 * torch.arange(5.0), spacing_mm=8)
    torch.testing.assert_close(depths.T, torch.tensor([[-0.4, 0.4, 1.2, 0.4, -0.4], [-2] * 5]))


@pytest.mark.parametrize("depth", [0, 1])
@pytest.mark.parametrize("version", ["version1", "version2"])
def test_the_recipe_says_whether_stored_weights_have_a_stack(version, depth):
    """A run from before the stack must still resume when its `initial_weights` are the shipped ones."""
    stored = ROOT / "tests" / "stored" / version / "model"
    network = initialise(Segmenter("test_vit", 1, stack_depth=depth), False, stored)
    assert (network.definition["stack_depth"], network.stack is None) == (depth, not depth)
