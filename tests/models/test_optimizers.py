import pytest
import torch

from mdata.models.training.optimizers import Muon, _orthogonal


def by_singular_values(matrix):
    """Muon's five iterations, as they act on each singular value."""
    left, values, right = torch.linalg.svd(matrix.double(), full_matrices=False)
    values = values / values.norm()
    for _ in range(5):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    return left * values @ right


@pytest.mark.parametrize("shape", [(64, 576), (160, 40), (48, 48)])
@pytest.mark.parametrize(
    ("dtype", "decades", "error"), [("float32", 0, 1e-3), ("float32", 40, 1e-3), ("bfloat16", 0, 0.1)]
)
def test_an_update_is_that_of_the_paper_however_few_directions_the_gradient_has(shape, dtype, decades, error):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    gradient = left * torch.logspace(0, -decades, min(shape)) @ right
    wanted = by_singular_values(gradient)
    assert (_orthogonal(gradient.to(getattr(torch, dtype))[None])[0] - wanted).norm() < error * wanted.norm()


def test_a_gradient_of_zero_moves_nothing():
    weights = torch.ones(32, 16, 3, 3, requires_grad=True)
    weights.grad = torch.zeros_like(weights)
    Muon([{"params": [weights], "lr": 1.0, "weight_decay": 0.0}], momentum=0.9).step()
    assert (weights == 1).all()
