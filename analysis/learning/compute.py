"""Where networks run, and at what precision."""

import contextlib
import functools

import torch


@functools.cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@functools.cache
def has_bfloat16() -> bool:
    """Only in hardware: emulated, it is slower than float32."""
    if device().type == "cuda":
        return torch.cuda.get_device_capability()[0] >= 8
    return getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()


def precision(reduced: bool = True) -> contextlib.AbstractContextManager[object]:
    """Runs convolutions in bfloat16, if asked and where the processor has it."""
    if reduced and has_bfloat16():
        return torch.autocast(device().type, torch.bfloat16)
    return contextlib.nullcontext()


def on_device(batch: torch.Tensor) -> torch.Tensor:
    """A (sample, channel, y, x) batch in the layout that convolutions are fastest in."""
    return batch.to(device(), torch.float32, memory_format=torch.channels_last)
