"""Detects tensors on the wrong device without a GPU, by marking CPU tensors as CUDA tensors."""

import signal

import pytest
import torch
from torch import Tensor
from torch.autograd.function import BackwardCFunction
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

import newslm
from newslm import Callback, Corpus, Interrupted, LanguageModel, Sampler, Scorer
from newslm.training.static_step import StaticTrainStep

CPU, GPU = torch.device("cpu"), torch.device("cuda", 0)
CROSS_DEVICE_OPERATIONS = {
    "copy_",
    "view_as",
    "expand_as",
    "_has_compatible_shallow_copy_type",
    "__set__",
}


def is_on_gpu(value):
    """The mark is on the storage, so that views and `.data` share it."""
    dense = isinstance(value, Tensor) and not value.is_sparse
    return dense and getattr(value.untyped_storage(), "is_on_gpu", False)


def mark_as_gpu(value):
    if isinstance(value, Tensor):
        value.untyped_storage().is_on_gpu = True
    return value


def is_gpu_device(value):
    return isinstance(value, str | torch.device) and str(value).startswith("cuda")


class FakeGpuMode(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs, name = kwargs or {}, function.__name__
        if name == "__get__":
            return self.get_attribute(function, args[0])
        if name in ("to", "cpu"):
            return self.move_tensor(function, args, kwargs)
        if name == "pin_memory":
            return args[0]
        leaves = tree_leaves((args, kwargs))
        if name not in CROSS_DEVICE_OPERATIONS:
            self.check_devices(name, args, leaves)
        device = kwargs.get("device")
        if is_gpu_device(device):
            kwargs = kwargs | {"device": CPU}
        result = function(*args, **kwargs)
        if name in CROSS_DEVICE_OPERATIONS:
            return result
        gpu = is_gpu_device(device) if device else any(map(is_on_gpu, leaves))
        return tree_map(mark_as_gpu, result) if gpu else result

    def get_attribute(self, getter, tensor):
        overrides = {"device": GPU, "is_cuda": True, "is_cpu": False}
        name, value = getter.__self__.__name__, getter(tensor)
        return overrides.get(name, mark_as_gpu(value)) if is_on_gpu(tensor) else value

    def move_tensor(self, function, args, kwargs):
        tensor, *options = tree_leaves((args, kwargs))
        devices = [o for o in options if isinstance(o, str | torch.device | Tensor)]
        gpu = is_on_gpu(tensor) and function.__name__ == "to"
        if devices:
            gpu = is_gpu_device(devices[0]) or is_on_gpu(devices[0])
        args, kwargs = tree_map(
            lambda value: CPU if is_gpu_device(value) else value, (args, kwargs)
        )
        result = function(*args, **kwargs)
        if gpu != is_on_gpu(tensor):
            result = result.clone()
        return mark_as_gpu(result) if gpu else result

    def check_devices(self, name, args, leaves):
        if not any(map(is_on_gpu, leaves)):
            return
        assert name not in ("numpy", "__array__"), "NumPy cannot read a GPU tensor"
        if name in ("__getitem__", "__setitem__") and is_on_gpu(args[0]):
            leaves = args[2:]  # an index may be on the CPU
        cpu_tensors = [t for t in leaves if isinstance(t, Tensor) and t.ndim and not is_on_gpu(t)]
        assert not cpu_tensors, f"{name} got tensors on two devices"


@pytest.fixture
def gpu(monkeypatch):
    real, apply = torch.Generator, BackwardCFunction.apply

    def run_backward(node, *gradients):
        """Autograd passes unmarked gradients to custom backward functions."""
        with FakeGpuMode():
            return apply(node, *map(mark_as_gpu, gradients))

    class Generator(real):
        def __new__(cls, device=None):
            return real()

    monkeypatch.setattr(BackwardCFunction, "apply", run_backward)
    monkeypatch.setattr("torch.Generator", Generator)
    # CUDA graphs need a real device. The static step runs the same operations eagerly.
    monkeypatch.setattr("newslm.training.trainer.CudaGraphTrainStep", StaticTrainStep)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.current_device", lambda: 0)
    monkeypatch.setattr("torch.cuda.get_rng_state", lambda _: torch.get_rng_state())
    monkeypatch.setattr("torch.cuda.set_rng_state", lambda state, _: torch.set_rng_state(state))
    monkeypatch.setattr("torch.backends.cudnn.is_acceptable", lambda _: False)
    with FakeGpuMode():
        yield


def test_the_fake_gpu_rejects_mixed_devices(gpu):
    cpu_tensor, gpu_tensor = torch.ones(2), torch.ones(2).to("cuda")
    assert (gpu_tensor * 2)[1:].device == GPU and (gpu_tensor.cpu() + cpu_tensor).device == CPU
    for operation in (
        lambda: cpu_tensor + gpu_tensor,
        lambda: cpu_tensor[gpu_tensor.long()],
        gpu_tensor.numpy,
    ):
        with pytest.raises(AssertionError):
            operation()


@pytest.mark.parametrize(
    ("context", "optimizer"), [("sentence", torch.optim.AdamW), ("document", "soap")]
)
def test_training_and_resuming(gpu, toy_sentences, tmp_path, context, optimizer):
    class Interrupt(Callback):
        def on_step(self, run):
            signal.raise_signal(signal.SIGINT)

    corpus = Corpus.from_morphemes(toy_sentences[:80])
    options = {"context": context, "optimizer": optimizer, "hidden_dim": 8, "dropout": 0.1}
    options |= {"cutoffs": (10, 25), "epochs": 1, "amp": False, "progress": False}
    options |= {"checkpoint_dir": tmp_path / "run", "resume": True, "out": tmp_path / "m"}
    with pytest.raises(Interrupted):
        newslm.train(corpus, callbacks=[Interrupt()], **options)
    model = newslm.train(corpus, **options)
    assert model.device == GPU
    assert torch.equal(LanguageModel.load(tmp_path / "m").embedding, model.embedding.cpu())


@pytest.mark.parametrize(
    "options",
    [
        {"candidates": 4, "sentences": 2, "include": "東京", "banned": "感染", "max_chars": 60},
        {"candidates": 1, "top_k": 20, "top_p": 0.9, "min_p": 0.01, "no_repeat_ngram": 2},
        {"beam_width": 3, "repetition_penalty": 1.2},
        {"greedy": True},
    ],
    ids=lambda options: next(iter(options)),
)
def test_generating(news_model, news_file, gpu, options):
    model = LanguageModel.load(news_model).to(GPU)
    sampler = Sampler(model, avoid=model.vocab.read(news_file))
    samples = sampler.generate(["首相は「", "大谷"], seed=0, max_length=12, **options)
    assert [sample.text[:2] for sample in samples] == ["首相", "大谷"]
    assert len(sampler.predict("首相", k=3)) == 3


def test_scoring(news_model, news_file, gpu):
    def compute_results(model):
        scorer, texts = Scorer(model), ["感染者が増えた。東京だ。", "大谷が述べた。"]
        states = scorer.advance([scorer.start("首相は「")] * 2, ["感染", "観"])
        scores = scorer.score(texts, context="首相は述べた。") + scorer.fill(
            "感染＿が増えた。", k=2
        )
        return [
            *(score.log_prob for score in scores),
            *scorer.finish(states),
            newslm.evaluate(model, Corpus.from_texts(texts)).perplexity,
            model.similar("感染", k=1)[0][1],
        ]

    expected = compute_results(LanguageModel.load(news_model))
    assert compute_results(LanguageModel.load(news_model).to(GPU)) == pytest.approx(
        expected, rel=1e-2
    )
