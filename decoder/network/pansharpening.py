"""Pan-sharpening: lending the fine detail of the strong components to the faint ones.

A coded stream holds the mean of each cell (a stripe by a position) for most components, but detail
within it for only the strongest. How the means vary together, nearby, tells how the detail does.
That holds for spectra unlike any in training, where a network can only guess.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from decoder.network.shape import SHARPENER_REACH as REACH

GATE_SCALE = 4  # It must move further than a kernel's weights do, at the same learning rate.
_LEAST_RIDGE = 1e-4  # As a share of a guide's own variance, which float32 needs.


class Pansharpener(nn.Module):
    """`ridge` is the variance that quantising at a step of one adds to a cell's means.

    It starts by changing nothing: training finds a `gate` for each component.
    """

    ridge: Tensor

    def __init__(self, components: int, pan_guides: int) -> None:
        super().__init__()
        self._pan_guides = pan_guides
        self.gate = nn.Parameter(torch.zeros(components, 1))
        self.register_buffer("ridge", torch.ones(1))

    def forward(self, cells: Tensor, steps: Tensor) -> Tensor:
        """Both `cells` and the result are [n, stripe, position, component, pixel of the cell]."""
        means, gate = cells.mean(dim=4, keepdim=True), GATE_SCALE * self.gate
        detail = cells[..., : self._pan_guides, :] - means[..., : self._pan_guides, :]
        slopes = self._slopes(means[..., 0].detach(), steps)
        return ((gate * slopes) @ detail).add_(gate * means).addcmul_(cells, 1 - gate)

    def _slopes(self, means: Tensor, steps: Tensor) -> Tensor:
        """[n, stripe, position, component, guide]: a ridge regression on neighbours' changes."""
        count = self._pan_guides
        padded = functional.pad(means.permute(0, 3, 1, 2), (0, 1, 0, 1), mode="replicate")
        down, across = (
            (later - padded[..., :-1, :-1]).permute(0, 2, 3, 1)
            for later in (padded[..., 1:, :-1], padded[..., :-1, 1:])
        )
        moments = down[..., :count, None] * down[..., None, :]
        moments.addcmul_(across[..., :count, None], across[..., None, :])
        moments = _window_mean(moments.flatten(3)).unflatten(3, (count, -1))
        own = moments[..., :count]
        ridges = _LEAST_RIDGE * own + (self.ridge * steps.square() + 1e-12)[:, :, None, None, None]
        inverse = _inverse(own + ridges * torch.eye(count, device=means.device))
        return moments.mT @ inverse


def _window_mean(planes: Tensor) -> Tensor:
    """Of [n, stripe, position, plane], over the changes between cells within REACH."""
    planes = planes.permute(0, 3, 1, 2)
    planes = functional.avg_pool2d(planes, (2 * REACH, 1), 1, (REACH, 0))[:, :, :-1]
    planes = functional.avg_pool2d(planes, (1, 2 * REACH), 1, (0, REACH))[:, :, :, :-1]
    return planes.permute(0, 2, 3, 1)


def _inverse(matrices: Tensor) -> Tensor:
    """Gauss-Jordan on positive definite matrices, all at once. ONNX has no solver."""
    unit = torch.eye(matrices.shape[-1], device=matrices.device)
    rows = torch.cat([matrices, unit.expand_as(matrices)], dim=4).permute(3, 4, 0, 1, 2)
    rows = rows.contiguous()
    for index in range(len(unit)):
        pivot = rows[index] / rows[index, index]
        rows = torch.addcmul(rows, rows[:, index, None], pivot, value=-1)
        rows[index] = pivot
    return rows[:, len(unit) :].permute(2, 3, 4, 0, 1).contiguous()
