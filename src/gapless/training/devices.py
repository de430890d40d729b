"""Where training runs: the device, its seeding, and the other processes of a `torchrun` job."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import torch
from torch import distributed

from gapless.errors import GaplessError

Network = TypeVar("Network", bound=torch.nn.Module)


def choose_device(name: str | None) -> torch.device:
    """The named device or, for None, this process's GPU if there is one."""
    if name is None:
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError):
        raise GaplessError(f'device {name!r} is not available; leave it out, or say "cpu"') from None


def join_job(device: torch.device) -> tuple[int, int]:
    """This process's rank and the number of processes, joining the others if `torchrun` started it."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1 or not distributed.is_torchelastic_launched():
        return 0, 1
    if not distributed.is_initialized():
        distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    return distributed.get_rank(), distributed.get_world_size()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed torch for a block (build networks in one), and give the caller's random state back afterwards."""
    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


def built(make: Callable[[], Network], seed: int) -> Network:
    """A network with seeded starting weights. Sizes that do not fit together are the user's to mend."""
    try:
        with seeded(seed):
            return make()
    except ValueError as error:
        raise GaplessError(f"the method's config cannot be built: {error}") from None
