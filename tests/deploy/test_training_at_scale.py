"""Checkpoints, torchrun, and as much of the GPU path as a CPU can show."""

import copy
import socket
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.fx.experimental import _config
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import gapless
from gapless.errors import GaplessWarning
from gapless.runtime.statefile import digest
from gapless.training import loop
from gapless.training.checkpoint import Checkpoint

NAMES = ["estimate", "classify", "fill", "cinr-ca", "forecast", "tcf", "shie-rcft", "whole-tcf"]


class Killed(Exception):
    pass


@pytest.fixture
def unfitted(recipes):
    def make(name, **changes):
        models = recipes.unfitted()
        paper = gapless.EstimatorConfig.paper(steps=4, width=8, layers=1)
        models["shie-rcft"] = gapless.Estimator(["power", "worn"], series="pump", repair=True, method=paper)
        whole = replace(models["tcf"].method, tcf=gapless.TCFConfig(width=8, patch=4), steps=2)
        models["whole-tcf"] = copy.copy(models["tcf"]).set_params(method=whole)
        return models[name].set_params(**changes)

    return make


@pytest.fixture
def steps(monkeypatch):
    """Counts training steps, and kills the fit on step number `fatal`."""
    counted, clip = {"done": 0, "fatal": None}, torch.nn.utils.clip_grad_norm_

    def counting(*arguments, **keywords):
        if counted["done"] == counted["fatal"]:
            raise Killed
        counted["done"] += 1
        return clip(*arguments, **keywords)

    monkeypatch.setattr(torch.nn.utils, "clip_grad_norm_", counting)
    return counted


@pytest.mark.parametrize("name", ["estimate", "classify", "cinr-ca", "forecast"])
def test_a_killed_fit_resumes_to_the_same_model_and_repeats_no_step(
    unfitted, recipes, steps, monkeypatch, tmp_path, name
):
    monkeypatch.setattr(Checkpoint, "is_due", lambda _: True)
    unbroken, total = unfitted(name).fit(recipes.pumps()), steps["done"]
    steps.update(done=0, fatal=total - 2)  # in the last stage
    with pytest.raises(Killed):
        unfitted(name, checkpoint=str(tmp_path)).fit(recipes.pumps())
    steps["fatal"] = None
    resumed = unfitted(name, checkpoint=str(tmp_path)).fit(recipes.pumps())
    assert steps["done"] == total
    assert digest(resumed.model_) == digest(unbroken.model_)
    assert resumed.model_.facts == unbroken.model_.facts


def test_other_data_or_a_damaged_checkpoint_is_never_resumed(unfitted, recipes, model, steps, tmp_path):
    unfitted("cinr-ca", checkpoint=str(tmp_path)).fit(recipes.pumps())
    [path], total = tmp_path.iterdir(), steps["done"]
    unfitted("cinr-ca", checkpoint=str(tmp_path)).fit(recipes.pumps(seed=5))
    assert steps["done"] == 2 * total
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    with pytest.warns(GaplessWarning, match="damaged"):
        again = unfitted("cinr-ca", checkpoint=str(tmp_path)).fit(recipes.pumps())
    assert digest(again.model_) == digest(model("cinr-ca").model_)


WORKER = """
import os, runpy, sys, torch
recipes, rank = runpy.run_path(sys.argv[1]), os.environ["RANK"]
for name, copy in (("estimate", "first"), ("estimate", "resumed"), ("tcf", "first")):
    model = recipes["unfitted"]()[name].set_params(device="cpu", checkpoint=f"{sys.argv[2]}/machine{rank}")
    model.fit(recipes["pumps"]()).save(f"{sys.argv[2]}/{name}-{copy}-{rank}")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_under_torchrun_end_with_one_model(start, recipes, model, tmp_path):
    (tmp_path / "worker.py").write_text(WORKER)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    job = ["--nproc-per-node", 2, "--master-addr", "127.0.0.1", "--master-port", port, "--local-addr", "127.0.0.1"]
    script = [tmp_path / "worker.py", recipes.folder / "make_models.py", tmp_path]
    torchrun = [sys.executable, "-m", "torch.distributed.run"]
    process = start(*job, *script, program=torchrun, env={"GLOO_SOCKET_IFNAME": "lo"})
    errors = process.communicate(timeout=300)[1]
    assert process.returncode == 0, errors
    for name, count in (("estimate", 4), ("tcf", 2)):
        digests = [digest(gapless.load(path).model_) for path in tmp_path.glob(f"{name}-*")]
        assert digests == digests[:1] * count
        assert digests[0] != digest(model(name).model_)  # the second process's batches counted


class OneDevice(TorchDispatchMode):
    """CUDA's rule, for the data-less "meta" device: only scalars and indices may come from the CPU."""

    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        name, tensors = operation.overloadpacket.__name__, tree_leaves([arguments, keywords])
        if name == "_local_scalar_dense" and arguments[0].is_meta:
            return arguments[0].new_ones((), device="cpu").item()
        if name in ("index", "index_put", "index_put_", "_index_put_impl_") and arguments[0].is_meta:
            tensors = [arguments[0], *arguments[2:]]
        devices = {tensor.device.type for tensor in tensors if isinstance(tensor, torch.Tensor) and tensor.ndim}
        assert len(devices) < 2 or name == "copy_", f"{operation} mixes devices"
        return operation(*arguments, **keywords or {})


@pytest.mark.parametrize("name", NAMES)
def test_every_objective_keeps_to_its_device_and_trains_in_bfloat16(unfitted, recipes, monkeypatch, name):
    checked = []

    def try_elsewhere(objective, *_):
        if not any(type(objective.network) is type(network) for network in checked):
            elsewhere = copy.deepcopy(objective).to("meta")
            with OneDevice(), _config.patch(meta_nonzero_assume_all_nonzero=True):
                loss = elsewhere.train()(np.random.default_rng(0))
                loss.backward()
                assert loss.is_meta
                with torch.no_grad():
                    elsewhere.eval().validate()
            checked.append(objective.network)
        return ()

    monkeypatch.setattr(loop, "_identity", try_elsewhere)
    monkeypatch.setattr(loop, "_has_bfloat16", lambda _: True)
    answer = recipes.answer(unfitted(name).fit(recipes.pumps()), recipes.pumps(2, 40, seed=1))
    assert checked
    assert np.isfinite(answer.select_dtypes("number")).all(axis=None)
