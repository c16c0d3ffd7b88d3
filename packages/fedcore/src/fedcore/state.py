"""Nested state, such as trained weights or a checkpoint, in one safetensors file.

Tensors are stored as such, and everything else as JSON, so that opening a file runs no code.
"""

import json
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError

from fedcore.errors import InputError
from fedcore.files import write_bytes

State = dict[str, Any]


def save_state(path: Path, kind: str, version: int, state: State) -> None:
    """`state` holds JSON values and tensors, at any depth. The file is whole or absent."""
    tensors: dict[str, torch.Tensor] = {}

    def set_aside(tensor: torch.Tensor) -> dict[str, str]:
        name = str(len(tensors))
        tensors[name] = tensor.detach().to("cpu", copy=True).contiguous()
        return {"$tensor": name}

    text = json.dumps({"kind": kind, "format_version": version, "state": state}, default=set_aside)
    tensors["json"] = torch.frombuffer(bytearray(text.encode()), dtype=torch.uint8)
    write_bytes(path, safetensors.torch.save(tensors))


def load_state(path: Path, kind: str, version: int) -> State:
    """Open a `kind` of file whose format is `version` or older."""
    try:
        tensors = safetensors.torch.load(path.read_bytes())
        stored = json.loads(
            tensors["json"].numpy().tobytes(),
            object_hook=lambda item: tensors[item["$tensor"]] if "$tensor" in item else item,
        )
        found, its_version, state = stored["kind"], stored["format_version"], stored["state"]
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise InputError(f"Can't read {path} as {kind}: {error}") from None
    if found != kind:
        raise InputError(f"{path} holds {found}, not {kind}.")
    if its_version > version:
        raise InputError(f"{path} has the newer format {its_version}. Upgrade to open it.")
    return dict(state)
