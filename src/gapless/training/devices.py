"""Where training runs: the device, its seeding, and the other processes of a `torchrun` job."""

import atexit
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import distributed

from gapless.errors import GaplessError

Network = TypeVar("Network", bound=torch.nn.Module)
Value = TypeVar("Value")


def choose_device(name: str | None) -> torch.device:
    """The named device or, for None, this process's GPU if there is one."""
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cuda" and "LOCAL_RANK" in os.environ:
        name = f"cuda:{os.environ['LOCAL_RANK']}"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError):
        raise GaplessError(f'device {name!r} is not available; leave it out, or say "cpu"') from None


def join_job(device: torch.device) -> tuple[int, int]:
    """This process's rank and the number of processes, joining the others if `torchrun` started it."""
    if not _in_job():
        return 0, 1
    if device.type == "cuda":
        torch.cuda.set_device(device)  # or NCCL would send every process's objects through the first GPU
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
        atexit.register(lambda: distributed.is_initialized() and distributed.destroy_process_group())
    return distributed.get_rank(), distributed.get_world_size()


def _in_job() -> bool:
    return int(os.environ.get("WORLD_SIZE", 1)) > 1 and distributed.is_torchelastic_launched()


def from_first(value: Value) -> Value:
    """The first process's `value`, in every process of a job."""
    box = [value]
    if _in_job():
        distributed.broadcast_object_list(box)
    return box[0]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for a block (build networks in one), and give the caller's random state back afterwards."""
    # Reading a GPU's random state opens it, so leave alone those that this process does not use.
    with torch.random.fork_rng(devices=[torch.cuda.current_device()] if torch.cuda.is_initialized() else []):
        torch.manual_seed(seed)
        yield


def built(make: Callable[[], Network], seed: int) -> Network:
    """A network with seeded starting weights. Sizes that do not fit together are the user's to mend."""
    try:
        with seeded(seed):
            return make()
    except ValueError as error:
        raise GaplessError(f"the method's config cannot be built: {error}") from None
