"""Models from the hub under the backend. These download about 900 MB, so they are among the long tests."""

import copy
import os

import pytest

if not os.environ.get("DEMITASSE_TEST_LONG"):
    pytest.skip("set DEMITASSE_TEST_LONG", allow_module_level=True)
torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")

from demitasse.api.torch.backend import compile_graph  # noqa: E402
from demitasse.api.torch.runner import Runner  # noqa: E402

MINILM = "sentence-transformers/all-MiniLM-L6-v2"


@pytest.mark.parametrize(
    ("name", "task"),
    [
        ("google/vit-base-patch16-224", "ImageClassification"),
        ("microsoft/resnet-50", "ImageClassification"),
        (MINILM, "SequenceClassification"),
        ("distilbert/distilgpt2", "CausalLM"),
    ],
)
def test_losses_and_gradients_are_eagers(name, task):
    torch.manual_seed(0)
    model = getattr(transformers, f"AutoModelFor{task}").from_pretrained(name).eval()
    tokens, mask = torch.randint(1000, 5000, (2, 24)), (torch.arange(24) < torch.tensor([[24], [17]])).long()
    batch = {"input_ids": tokens, "attention_mask": mask}
    batch = {"pixel_values": torch.randn(2, 3, 224, 224)} if task == "ImageClassification" else batch
    batch["labels"] = tokens.masked_fill(mask == 0, -100) if task == "CausalLM" else torch.tensor([0, 1])
    ours = torch.compile(copy.deepcopy(model), backend=compile_graph, options={"strict": True})
    losses = [module(**batch).loss for module in (ours, model)]
    torch.testing.assert_close(*losses, rtol=1e-5, atol=0)
    sum(losses).backward()
    # Some gradients, such as those of the keys' biases, are nothing but rounding.
    floor = 1e-5 * max(x.grad.norm() for x in model.parameters())
    for found, (key, expected) in zip(ours.parameters(), model.named_parameters(), strict=True):
        assert (found.grad - expected.grad).norm() < 1e-2 * expected.grad.norm() + floor, key  # A ReLU may flip.


def test_the_trainer_fine_tunes(tmp_path, monkeypatch):
    pytest.importorskip("accelerate")
    passes, backward = [], Runner.backward
    monkeypatch.setattr(Runner, "backward", lambda *args: passes.append(1) or backward(*args))
    words = ["bad", "good", "awful", "lovely", "poor", "superb"]
    tokenizer = transformers.AutoTokenizer.from_pretrained(MINILM)
    samples = [{**tokenizer(f"the film was {'very ' * (i % 5)}{words[i % 6]}"), "label": i % 2} for i in range(60)]
    settings = transformers.TrainingArguments(tmp_path, use_cpu=True, learning_rate=1e-4, save_strategy="no")
    model = transformers.AutoModelForSequenceClassification.from_pretrained(MINILM, num_labels=2)
    model.compile(backend="demitasse", options={"strict": True})
    trainer = transformers.Trainer(model, settings, train_dataset=samples, processing_class=tokenizer)
    steps = trainer.train().global_step
    result = trainer.predict(samples)
    assert (result.predictions.argmax(1) == result.label_ids).all()
    assert len(passes) > steps / 2
