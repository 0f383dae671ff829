"""Muon (Jordan et al. 2024): momentum whose step is orthogonalised, for convolution filters.

torch's own Muon takes matrices only, one at a time. This one batches the iteration over
equally sized Gram matrices, and holds each weight's norm fixed, so the rate is the share by
which a weight changes in a step.
"""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

MOMENTUM = 0.85
QUINTIC = 3.4445, -4.7750, 2.0315  # Newton-Schulz coefficients that lift small singular values
ITERATIONS = 4


class Muon(torch.optim.Optimizer):
    """For 4-D filters, or for stacks of them."""

    def __init__(self, weights: Iterable[Tensor], lr: float) -> None:
        super().__init__(weights, {"lr": lr})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        stepped = [w for w in group["params"] if w.grad is not None]
        if not stepped:
            return
        for weight in stepped:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        grads = [w.grad for w in stepped]
        momenta = [self.state[w]["momentum"] for w in stepped]
        torch._foreach_lerp_(momenta, grads, 1 - MOMENTUM)
        ahead = _unstacked(torch._foreach_lerp(grads, momenta, MOMENTUM))
        directions, weights = orthogonalised([d.flatten(1) for d in ahead]), _unstacked(stepped)
        norms = torch._foreach_norm(weights)
        rates = [-group["lr"] / min(d.shape) ** 0.5 for d in directions]
        torch._foreach_mul_(directions, torch._foreach_mul(norms, rates))
        torch._foreach_add_(
            weights, [d.view_as(w) for d, w in zip(directions, weights, strict=True)]
        )
        torch._foreach_mul_(weights, torch._foreach_div(norms, torch._foreach_norm(weights)))


def _unstacked(tensors: Iterable[Tensor]) -> list[Tensor]:
    return [each for tensor in tensors for each in (tensor if tensor.ndim == 5 else [tensor])]


def orthogonalised(matrices: list[Tensor]) -> list[Tensor]:
    """Each matrix with its singular values brought near 1."""
    a, b, c = QUINTIC
    wide = [m if m.shape[0] <= m.shape[1] else m.T for m in matrices]
    by_rows = defaultdict(list)
    for index, matrix in enumerate(wide):
        by_rows[len(matrix)].append(index)
    results = list(matrices)
    for rows, indices in by_rows.items():
        # X <- p(X Xᵀ) X, tracked on the small Gram matrix and applied to X once.
        gram = torch.stack([wide[i] @ wide[i].T for i in indices])
        scale = gram.diagonal(dim1=1, dim2=2).sum(1).clamp_min(1e-30)[:, None, None]
        gram = gram / scale
        diagonal = a * torch.eye(rows, device=gram.device, dtype=gram.dtype)
        total = None
        for iteration in range(ITERATIONS):
            factor = torch.baddbmm(gram, gram, gram, beta=b, alpha=c).add_(diagonal)
            total = factor * scale.rsqrt() if total is None else factor @ total
            if iteration < ITERATIONS - 1:
                gram = factor @ gram @ factor
        assert total is not None
        for i, transform in zip(indices, total, strict=True):
            matrix = matrices[i]
            results[i] = transform @ matrix if wide[i] is matrix else matrix @ transform.T
    return results
