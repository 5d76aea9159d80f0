"""Saving a training in mid-course, and taking it up again. Like models, these are safetensors."""

import json
from collections import defaultdict
from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from codec.errors import InputError
from codec.output import whole_files
from quant.train.training import Training


def save_checkpoint(path: Path, training: Training, signature: str) -> None:
    """`signature` stands for the data and options, so that no other fit resumes from it."""
    tensors = {f"now/{name}": value for name, value in training.codec.state_dict().items()}
    tensors |= {f"best/{name}": value for name, value in training.best.items()}
    for number, optimiser in enumerate(training.optimiser.optimisers):
        for index, state in optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{name}": value for name, value in state.items()}
    tensors = {name: value.detach().cpu().contiguous().clone() for name, value in tensors.items()}
    record = [signature, training.iteration, training.seconds, training.best_loss]
    with whole_files(path) as (draft,):
        draft.write_bytes(safetensors.torch.save(tensors, {"rtcs checkpoint": json.dumps(record)}))


def resume(path: Path, training: Training, signature: str) -> None:
    parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            found, iteration, seconds, best_loss = json.loads(file.metadata()["rtcs checkpoint"])
            for key in file.keys():
                part, _, name = key.rpartition("/")
                parts[part][name] = file.get_tensor(key)
    except (SafetensorError, OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a whole checkpoint; remove it to start afresh") from error
    if found != signature:
        raise InputError(
            f"{path} is the checkpoint of a fit with other cubes or options; repeat that "
            "command to finish it, or remove the file"
        )
    training.codec.load_state_dict(parts.pop("now"))
    training.best = parts.pop("best")
    training.iteration, training.seconds, training.best_loss = iteration, seconds, best_loss
    for number, optimiser in enumerate(training.optimiser.optimisers):
        prefix = f"{number}/"
        names = (name for name in parts if name.startswith(prefix))
        state = {int(name.removeprefix(prefix)): parts[name] for name in names}
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})
        # Fused AdamW takes each moment to be laid out in memory as its parameter is.
        for parameter, moments in optimiser.state.items():
            for name, moment in moments.items():
                if moment.dim():
                    moments[name] = parameter.detach().clone().copy_(moment)
