import json

import numpy as np
import pytest
import torch

import navmatch
from navmatch.models.runtime import SHIPPED, Network
from navmatch.simulation.scene import make_scene, write_scene
from navmatch.training import multifocus
from navmatch.training.export import export, product_model
from navmatch.training.fusion_network import FusionNetwork
from navmatch.training.optimiser import orthogonalised
from navmatch.training.recipe import Settings
from navmatch.training.run import COURSES, Run

torch.set_num_threads(1)  # on small networks, more threads only wait for each other


@pytest.fixture(scope="module")
def imagery(tmp_path_factory):
    folder = tmp_path_factory.mktemp("imagery")
    for place, date in np.ndindex(3, 2):
        write_scene(
            folder / f"{place}_{date}.tif", make_scene((256, 256), place, date), (465_000 + 1000 * place, 5_250_000)
        )
    return folder


@pytest.fixture(autouse=True)
def no_download(monkeypatch):
    first_layer = np.random.default_rng(0).normal(size=(64, 3, 7, 7)).astype(np.float32)
    monkeypatch.setattr(multifocus, "pretrained_weights", lambda *_: {"conv1.weight": first_layer})


@pytest.mark.parametrize("model", sorted(COURSES.keys() - {"detector"}))
def test_training_lowers_the_loss_and_onnx_agrees_with_torch(imagery, tmp_path, model):
    run = Run(imagery, Settings(model, steps=24, width=8))
    run.recipe.batch_size = 2
    before = run.validate(2)["loss"]
    list(run.steps())
    assert run.validate(2)["loss"] < before
    export(run.recipe, tmp_path / "model.onnx", {})
    planes = [np.random.default_rng(count).random((count, 96, 160), np.float32) for count in run.recipe.inputs.values()]
    with torch.no_grad():
        expected = run.recipe.network(*(torch.from_numpy(each)[None].to(run.device) for each in planes))
    expected = (expected[0] if isinstance(expected, tuple) else expected)[0].cpu().numpy()
    assert np.abs(Network(tmp_path / "model.onnx")(*planes)[0] - expected).max() < 0.01 * np.abs(expected).max()


def test_a_resumed_run_is_the_same_run(imagery, tmp_path):
    settings = Settings("resnet34-nav", steps=6, width=8)
    whole, first = Run(imagery, settings), Run(imagery, settings)
    losses = list(whole.steps())
    early = [loss for _, loss in zip(range(3), first.steps(), strict=False)]
    first.save(tmp_path / "run.checkpoint")
    second = Run(imagery, settings)
    second.resume(tmp_path / "run.checkpoint")
    assert early + list(second.steps()) == pytest.approx(losses, rel=1e-5)
    with pytest.raises(navmatch.InputError, match="seed was 0"):
        Run(imagery, Settings("resnet34-nav", steps=6, width=8, seed=1)).resume(tmp_path / "run.checkpoint")


def test_an_unfinished_run_may_be_given_another_length(imagery, tmp_path):
    first = Run(imagery, Settings("densefuse", steps=6, width=8))
    first.step = 3
    first.save(tmp_path / "run.checkpoint")
    shorter = Run(imagery, Settings("densefuse", steps=4, width=8))
    shorter.resume(tmp_path / "run.checkpoint")
    assert len(list(shorter.steps())) == 1
    shorter.save(tmp_path / "run.checkpoint")
    with pytest.raises(navmatch.InputError, match="steps was 4"):
        first.resume(tmp_path / "run.checkpoint")


def test_a_run_can_start_from_an_exported_model(imagery):
    shipped = SHIPPED / "dense.onnx"
    run = Run(imagery, Settings("dense", steps=1, start_from=str(shipped)))
    planes = np.random.default_rng(0).standard_normal((2, 48, 64), np.float32)
    with torch.no_grad():
        coarse, _ = run.recipe.network(torch.from_numpy(planes)[None].to(run.device))
    assert coarse[0].cpu().numpy() == pytest.approx(Network(shipped)(planes)[0], abs=1e-3)
    with pytest.raises(navmatch.InputError, match="not a model of this kind and width"):
        Run(imagery, Settings("dense", steps=1, width=8, start_from=str(shipped)))


def test_the_command_writes_a_model_that_fuses(imagery, run, sample):
    assert run("train", imagery, "-o", "mine.onnx", "--steps", 2, "--width", 8).json[0]["validation"]["loss"] > 0
    assert run("fuse", "live.png", "ir.png", "-o", "out.png", "--method", "mine.onnx").status == 0
    assert navmatch.read_image("out.png").shape == (288, 384)
    run("train", imagery, "-o", "mine.onnx").refused("earlier run")
    run("fuse", "live.png", "ir.png", "-o", "out.png", "--method", SHIPPED / "dense.onnx").refused("dense-features")


def test_ablations_are_trained_once(imagery, run, tmp_path, monkeypatch):
    from navmatch.cli import ablate

    monkeypatch.setitem(ablate.STUDIES, "resnet34", {"whole": {}, "no attention": {"attention": False}})
    command = "ablate", imagery, imagery, "-o", tmp_path, "--steps", 2, "--width", 8, "--tiles", 2
    assert "to train on" in run(*command).err
    assert len(list(tmp_path.glob("*.checkpoint"))) == 1
    assert "to train on" not in run(*command).err
    whole, plain = json.loads((tmp_path / "resnet34.json").read_text())["fusion"]
    assert (whole["method"], plain["method"]) == ("whole", "no attention")


def test_width_64_takes_a_timm_resnet34():
    def norm(name, size):
        return {f"{name}.{part}": torch.rand(size) for part in ("weight", "bias", "running_mean", "running_var")} | {
            f"{name}.num_batches_tracked": torch.tensor(0)
        }

    state, inputs = {"conv1.weight": torch.rand(64, 3, 7, 7), **norm("bn1", 64), "fc.weight": torch.rand(1000, 512)}, 64
    for stage, (blocks, size) in enumerate(((3, 64), (4, 128), (6, 256), (3, 512)), 1):
        for name in (f"layer{stage}.{block}" for block in range(blocks)):
            state |= {
                f"{name}.conv1.weight": torch.rand(size, inputs, 3, 3),
                f"{name}.conv2.weight": torch.rand(size, size, 3, 3),
            }
            state |= norm(f"{name}.bn1", size) | norm(f"{name}.bn2", size)
            if inputs != size:
                state |= {f"{name}.downsample.0.weight": torch.rand(size, inputs, 1, 1)} | norm(
                    f"{name}.downsample.1", size
                )
            inputs = size
    network = FusionNetwork(64)
    network.stages.load_resnet34(state)
    assert torch.equal(network.stages["layer4"][2].conv2.weight, state["layer4.2.conv2.weight"])


def test_muons_step_has_singular_values_near_one():
    values = torch.linalg.svdvals(orthogonalised(torch.randn(16, 144, generator=torch.Generator().manual_seed(0))))
    assert 0.6 < values.min() <= values.max() < 1.25


def test_the_shipped_product_is_what_the_code_builds():
    assert (SHIPPED / "product.onnx").read_bytes() == product_model()
