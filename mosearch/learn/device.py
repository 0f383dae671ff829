"""Where networks run, and in which precision."""

import ctypes
import mmap
import platform
from functools import cache
from pathlib import Path

import torch

from mosearch.errors import InputError
from mosearch.machine import processor

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
KEPT_BYTES, SLACK_BYTES = 1300 << 20, 600 << 20  # the slack holds a pass, so that none refaults

_release_at = KEPT_BYTES


def choose_device(name: str) -> torch.device:
    """The named device, checked; `auto` is CUDA where there is one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(name)
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0][:160]
        raise InputError(f"can't use device {name!r} ({cause}): try --device cpu") from None
    _keep_freed_memory()
    return device


def hardware(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else processor()


@cache
def has_bf16(device: torch.device) -> bool:
    """Whether bfloat16 is fast here, and not merely emulated."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and any(capabilities.get(k) for k in ("avx512_bf16", "amx_bf16"))


def fast_precision(device: torch.device) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_bf16(device))


def wait_for(device: torch.device) -> None:
    """Let queued work finish, so that a clock reading counts it."""
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def release_memory() -> None:
    """Hand freed memory back after all, once the holes between kept blocks have made it large."""
    global _release_at
    if (libc := _keep_freed_memory()) and _private_bytes() > _release_at:
        libc.malloc_trim(0)
        _release_at = max(KEPT_BYTES, _private_bytes() + SLACK_BYTES)


def _private_bytes() -> int:
    resident, mapped = map(int, Path("/proc/self/statm").read_text().split()[1:3])
    return (resident - mapped) * mmap.PAGESIZE


@cache
def _keep_freed_memory() -> ctypes.CDLL | None:
    # glibc hands large blocks back to the kernel, so every step would fault its activations in
    # again, page by page.
    if platform.libc_ver()[0] != "glibc":
        return None
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_THRESHOLD, 256 << 20)
    libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
    return libc
