"""From a module or a repository, through `import` and `train`, back into `load_state_dict`."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from task_files import write_tokenizer

import demitasse
from demitasse.nets.deploy.record import read_record
from demitasse.proto import read_net
from demitasse.tools.main import main

torch = pytest.importorskip("torch")
from safetensors.torch import load_file, save_file  # noqa: E402
from torch_models import KINDS, make  # noqa: E402

nn = torch.nn
SAVED = "import saved.prototxt --weights saved.caffemodel --out model"


@pytest.fixture(autouse=True)
def _data(in_tmp_path, monkeypatch):
    monkeypatch.setenv("DEMITASSE_ENGINE", "reference")
    random = np.random.default_rng(0)
    for name in "abc":
        Path("photos", name).mkdir(parents=True)
        for index in range(3):
            Image.fromarray(random.integers(256, size=(16, 16, 3), dtype=np.uint8)).save(f"photos/{name}/{index}.png")
    tokens = random.integers(11, size=(9, 7))
    np.savez("next.npz", tokens=tokens, label=np.c_[tokens[:, 1:], [-100] * 9])
    np.savez("texts.npz", input_ids=tokens, attention_mask=tokens > 1, labels=tokens[:, 0] % 3)


def succeed(command):
    assert main(command.split()) == 0


def save(kind):
    model, batch = make(kind)
    net = demitasse.from_torch(model, batch(2))
    net.save_prototxt("saved.prototxt")
    net.save("saved.caffemodel")
    return model, batch


def check_way_back(model, *inputs, blob):
    """Train what was imported, and compare the deploy net with the module once that has loaded the export."""
    before = {name: x.clone() for name, x in model.named_parameters()}
    succeed("train --solver model/solver.prototxt --max-iter 2 --lr 0.01 --out run")
    succeed("export --net run --out back.safetensors")
    model.load_state_dict(load_file("back.safetensors"))
    assert any(not torch.equal(x, before[name]) for name, x in model.named_parameters())
    net = demitasse.Net("model/deploy.prototxt", demitasse.TEST, weights="run/final.caffemodel")
    for name, x in zip(net.inputs, inputs, strict=True):
        net.blobs[name].reshape(*x.shape)
    found = net.forward([blob], **{name: x.numpy() for name, x in zip(net.inputs, inputs, strict=True)})[blob]
    expected = model.eval()(*inputs)
    np.testing.assert_allclose(found, getattr(expected, "logits", expected).detach(), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("kind", KINDS)
def test_saved_weights_give_the_whole_state_dict_back(kind):
    model, _ = save(kind)
    succeed("export --net saved.prototxt --weights saved.caffemodel --out back.safetensors")
    torch.testing.assert_close(load_file("back.safetensors"), dict(model.state_dict()), rtol=1e-6, atol=0)


def test_a_saved_net_trains_on_arrays():
    model, batch = save("gpt")
    succeed(f"{SAVED} --data next.npz")
    check_way_back(model, batch(3), blob="output")


def test_a_saved_classifier_trains_on_photos_with_a_new_last_layer():
    model, batch = save("efficientnet")
    succeed(f"{SAVED} --data photos")
    name, head = list(model.named_modules())[-1]
    model.set_submodule(name, nn.Linear(head.in_features, 3))
    check_way_back(model, batch(3), blob="output")


@pytest.mark.parametrize(
    ("arrays", "flags", "loss"),
    [({"label": np.ones((4, 5))}, "", "Euclidean"), ({"label": np.ones((4, 5), int)}, "--answers labels", "Sigmoid")],
)
def test_the_labels_choose_the_loss(arrays, flags, loss):
    save("mlp")
    Path("data").mkdir()
    for name in "train", "val":
        np.savez(f"data/{name}.npz", input=np.ones((4, 7)), **arrays)
    succeed(f"{SAVED} --data data {flags}")
    kinds = [layer.type for layer in read_net("model/net.prototxt").layer]
    assert (kinds.count("NumpyData"), kinds[-1].startswith(loss)) == (2, True)


@pytest.mark.parametrize(
    ("arrays", "flags", "message"),
    [
        ({"inptu": (4, 7), "label": (4,)}, "", 'no array named "input"'),
        ({"input": (4, 7)}, "", 'no array named "label"'),
        ({"input": (4, 8), "label": (4,)}, "", 'samples of "input" do not fit'),
        ({"input": (4, 7), "label": (4, 2)}, "", "labels do not fit"),
        ({"input": (4, 7), "label": (4,)}, "", "a label is no class"),
        ({"input": (4, 7), "label": (4,)}, "--freeze", "--freeze is for a classifier of image files"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(arrays, flags, message, capsys):
    save("mlp")
    np.savez("data.npz", **{name: np.full(shape, 5) for name, shape in arrays.items()})
    assert main(f"{SAVED} --data data.npz {flags}".split())
    assert message in capsys.readouterr().err
    assert not Path("model").exists()


def test_weights_that_never_were_pytorchs_are_refused(capsys):
    save("mlp")
    demitasse.Net("saved.prototxt", demitasse.TEST).save("own.caffemodel")
    assert main(["export", "--net", "saved.prototxt", "--weights", "own.caffemodel", "--out", "a.safetensors"])
    assert "which PyTorch tensors" in capsys.readouterr().err


def test_a_model_of_timm():
    timm = pytest.importorskip("timm")
    settings = {"img_size": 16, "patch_size": 8, "embed_dim": 12, "depth": 1}
    save_file(timm.create_model("vit_tiny_patch16_224", **settings).state_dict(), "model.safetensors")
    recipe = {"input_size": [3, 16, 16], "mean": [0.5] * 3, "std": [0.5] * 3}
    config = {"architecture": "vit_tiny_patch16_224", "model_args": settings, "pretrained_cfg": recipe}
    Path("config.json").write_text(json.dumps(config))
    succeed("import . --data photos --out model")
    model = timm.create_model("vit_tiny_patch16_224", num_classes=3, **settings)
    check_way_back(model, torch.randn(3, 3, 16, 16), blob="output")


def test_a_text_model_of_transformers_gets_a_head():
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 11, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.BertModel(transformers.BertConfig(intermediate_size=8, **sizes)).save_pretrained("bert")
    succeed("import bert --data texts.npz --classes 3 --out model")
    model = transformers.BertForSequenceClassification.from_pretrained("bert", num_labels=3)
    tokens = torch.randint(11, (3, 7))
    check_way_back(model, tokens, (tokens > 2).long(), blob="logits")


def test_an_image_model_of_transformers_keeps_its_preparation():
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], num_labels=5)
    transformers.ResNetForImageClassification(config).save_pretrained("resnet")
    processor = {"size": 14, "crop_pct": 0.875, "image_mean": [0.2, 0.4, 0.6], "image_std": [0.5] * 3, "resample": 3}
    Path("resnet/preprocessor_config.json").write_text(json.dumps(processor))
    succeed("import resnet --data photos --out model")
    transform = read_record("model/weights.caffemodel").input[0].image.transform
    assert (transform.shorter_side, transform.crop_size, transform.mean_value) == (16, 14, [51, 102, 153])
    config.num_labels = 3
    check_way_back(transformers.ResNetForImageClassification(config), torch.randn(3, 3, 14, 14), blob="logits")


def test_a_repositorys_code_is_not_run(capsys):
    pytest.importorskip("transformers")
    save_file({"a": torch.ones(1)}, "model.safetensors")
    Path("own.py").write_text("open('ran', 'w')")
    Path("config.json").write_text(json.dumps({"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}))
    assert main(["import", ".", "--out", "model"])
    assert "never run" in capsys.readouterr().err
    assert not Path("ran").exists()


@pytest.mark.parametrize("freeze", [False, True])
def test_a_model_of_transformers_learns_from_a_table_of_texts(freeze):
    transformers = pytest.importorskip("transformers")
    sizes = {"vocab_size": 8, "hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    transformers.BertModel(transformers.BertConfig(intermediate_size=8, **sizes)).save_pretrained("bert")
    write_tokenizer("bert/tokenizer.json")
    Path("t.csv").write_text("text,label\ngood film,a\ngood plot,a\nbad film,b\nbad plot,b\na film,c\na plot,c")
    succeed("import bert --data t.csv --out model" + " --freeze" * freeze)
    succeed("train --solver model/solver.prototxt --max-iter 2 --out run")
    succeed(f"predict --net run --blob {'states/mean' if freeze else 'logits'} --out y.npy good")
    if freeze:
        wanted = transformers.BertModel.from_pretrained("bert")(torch.tensor([[2]])).last_hidden_state[:, 0]
    else:
        succeed("export --net run --out back.safetensors")
        model = transformers.BertForSequenceClassification.from_pretrained("bert", num_labels=3)
        model.load_state_dict(load_file("back.safetensors"))
        wanted = model(torch.tensor([[2]])).logits
    np.testing.assert_allclose(np.load("y.npy"), wanted.detach(), atol=1e-5)


def test_timm_names_imagenets_classes():
    pytest.importorskip("timm")
    from demitasse.api.torch.hub import timm_class_names

    assert (timm_class_names({"num_classes": 1000})[:2], timm_class_names({"num_classes": 7})) == (
        ["tench", "goldfish"],
        None,
    )
