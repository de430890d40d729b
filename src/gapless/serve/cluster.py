"""Reaching Ray: the caller's own session, a named cluster, or a private one on loopback."""

import logging
import os
import site
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from gapless.errors import GaplessError


@contextmanager
def connected(address: str | None, workers: int | None) -> Iterator[Any]:
    """Yield the `ray` module, connected. A session that was already open stays open."""
    try:
        import ray
    except ModuleNotFoundError:
        raise GaplessError('folders run on Ray; in the gapless folder, run pip install ".[ray]"') from None
    with ExitStack() as stack:
        if not ray.is_initialized():
            address = address or os.environ.get("RAY_ADDRESS") or "local"
            local = stack.enter_context(_private_cluster(workers)) if address == "local" else {}
            stack.callback(ray.shutdown)
            try:
                ray.init(address, logging_level=logging.ERROR, log_to_driver=False, **local)
            except ConnectionError as error:
                raise GaplessError(f"cannot reach Ray at {address!r} ({error!s:.100}); check --address") from None
        yield ray


@contextmanager
def _private_cluster(workers: int | None) -> Iterator[dict[str, Any]]:
    """Keywords for `ray.init`, in an environment where Ray neither listens nor calls beyond loopback."""
    from ray._private import ray_constants

    with tempfile.TemporaryDirectory() as home:
        # Without this file in its home, Ray asks the clouds' metadata addresses where it runs, statistics or not.
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        wanted = {
            "HOME": home,
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_USAGE_STATS_ENABLED": "0",
            ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",  # despite its name, this keeps Linux to loopback too
        }
        earlier, was_open = {name: os.environ.get(name) for name in wanted}, ray_constants.ENABLE_RAY_CLUSTER
        os.environ.update(wanted)
        ray_constants.ENABLE_RAY_CLUSTER = False  # this process read the variable on import
        try:
            yield {"num_cpus": workers, "num_gpus": 0, "resources": {"TPU": 0}, "include_dashboard": False}
        finally:
            ray_constants.ENABLE_RAY_CLUSTER = was_open
            for name, value in earlier.items():
                if value is None:
                    del os.environ[name]
                else:
                    os.environ[name] = value
