"""Rounding weights so that their errors cancel on real scenes.

Plain rounding lets a little of the scene's brightness into every faint component, and in training
that leak changes whenever a weight does. So each weight's rounding error is passed on to the
weights whose inputs can stand in for its own (the error feedback of GPTQ).
"""

import numpy as np
import torch
from torch import Tensor

from codec.encoder.tables import MAX_WEIGHT
from codec.jit import compiled

DAMPING = 1e-4  # Of the inputs' mean power. Less would stray further from the float weights.


class ErrorFeedback:
    """For kernels [output, channel, line, tap] whose inputs are like `windows`.

    `windows[group, sample, value]` holds a value for each channel, or, if a kernel reads only one
    channel, for each line and tap. There is one group for all outputs, or one for each.
    """

    def __init__(self, windows: Tensor) -> None:
        moments = windows.double().mT @ windows.double()
        power = moments.diagonal(dim1=1, dim2=2).mean(dim=1)[:, None, None]
        moments += (DAMPING * power + 1e-9) * torch.eye(moments.shape[1], device=moments.device)
        upper = torch.linalg.cholesky(torch.linalg.inv(moments), upper=True)
        feedback = upper / upper.diagonal(dim1=1, dim2=2)[..., None]
        self._feedback = np.ascontiguousarray(feedback.cpu().numpy(), np.float32)

    def __call__(self, weight: Tensor) -> Tensor:
        """Weights that round, each to the nearest, to the integers that are wanted."""
        outputs, reads = weight.shape[:2]
        size = self._feedback.shape[1]
        moved = weight.movedim(1, 3) if reads > 1 else weight
        rows = np.array(moved.detach().cpu().numpy(), np.float32, order="C").reshape(
            outputs, -1, size
        )
        _pass_errors_on(rows, self._feedback)
        result = torch.from_numpy(rows).view(moved.shape).to(weight)
        return result.movedim(3, 1) if reads > 1 else result


@compiled()
def _pass_errors_on(rows: np.ndarray, feedback: np.ndarray) -> None:
    for output in range(len(rows)):
        shares = feedback[output % len(feedback)]
        for row in rows[output]:
            for index in range(len(row)):
                row[index] = min(max(row[index], -MAX_WEIGHT), MAX_WEIGHT)
                error = row[index] - np.rint(row[index])
                later, share = row[index + 1 :], shares[index, index + 1 :]
                for other in range(len(later)):
                    later[other] -= error * share[other]
