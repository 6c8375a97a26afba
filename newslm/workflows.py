"""Complete jobs: training a model from a source, and evaluating a model on a source."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from newslm.config.checks import check_names
from newslm.data import Corpus, Sources, is_in_memory
from newslm.generation import Sampler
from newslm.inference import Evaluation, evaluate_corpus
from newslm.model import LanguageModel, unwrap_model
from newslm.training import Callback, History, Trainer, TrainerState
from newslm.training.devices import select_device
from newslm.training.distributed import is_main_process
from newslm.training.job import OPTIONS, Job, reject_read_options
from newslm.training.outputs import check_outputs, save_final_model, save_plot
from newslm.utils.errors import NewslmError
from newslm.utils.files import PathLike
from newslm.utils.logging import get_logger

logger = get_logger(__name__)


def train(
    source: Sources | Corpus,
    *,
    out: PathLike | None = None,
    callbacks: Iterable[Callback] = (),
    **options: Any,
) -> LanguageModel:
    """Read `source`, hold out validation text, train a model, and save it if `out` is set.

    The options are the fields of `ReadConfig`, `JobConfig`, `ModelConfig` and `TrainConfig`.
    `valid` may be any source or a `Corpus`, and `optimizer` a function, as for `Trainer`.
    If writing `out` fails, the NewslmError names a fallback file and has the attribute `model`.
    """
    return train_with_history(source, out=out, callbacks=callbacks, **options)[0]


def train_with_history(
    source: Sources | Corpus,
    *,
    out: PathLike | None = None,
    callbacks: Iterable[Callback] = (),
    **options: Any,
) -> tuple[LanguageModel, History]:
    """As `train`, and return the run's history too."""
    check_names(options, [*OPTIONS, "out", "callbacks"])
    factory = None if isinstance(options.get("optimizer"), str) else options.pop("optimizer", None)
    valid = options.get("valid")
    valid_in_memory = isinstance(valid, Corpus) or is_in_memory(valid)
    job = Job(options | {"valid": ()} if valid_in_memory else options)
    device = select_device(job.config.device)
    check_outputs(out, job.options.plot, job.config.log_file)
    datasets = job.create_datasets(source, valid if valid_in_memory else job.options.valid or None)
    model = job.create_model(datasets[0], device)
    sample_loggers = [SampleSentences(job.options.watch)] if job.options.watch else []
    config = replace(job.config, device=str(device))  # so that a failed GPU is not probed again
    trainer = Trainer(model, config, [*sample_loggers, *callbacks], factory)
    with trainer.fit_deferring_signals(
        *datasets, checkpoint=job.checkpoint, job_signature=job.signature
    ) as history:
        if out and is_main_process():
            save_final_model(model, history, Path(out), job.is_protected(out))
        if job.options.plot and is_main_process():
            save_plot(history, job.options.plot)
    return model, history


def evaluate(
    model: LanguageModel | PathLike,
    source: Sources | Corpus,
    *,
    label: str | None = None,
    **options: Any,
) -> Evaluation:
    """Evaluate a model, or a model file or directory, on `source`, with the model's tokenizer.

    The options are the fields of `SourceConfig`. Every sentence is conditioned on `label` if it
    is set, and otherwise on its own label from `label_column` or `label_from_directory`, if any.
    """
    model = LanguageModel.load(model) if isinstance(model, str | os.PathLike) else model
    unwrapped = unwrap_model(model)
    unwrapped.get_label_id(label)  # rejects an unknown label before the source is read
    if isinstance(source, Corpus):
        reject_read_options(options)
        return evaluate_corpus(model, source, label)
    return evaluate_corpus(model, unwrapped.vocab.read(source, **options), label)


class SampleSentences(Callback):
    """Logs one sample for each prompt after each epoch."""

    def __init__(self, prompts: Sequence[str] = ("",)) -> None:
        self.prompts = prompts

    def on_epoch(self, run: TrainerState) -> None:
        try:
            for sample in Sampler(run.model).generate(self.prompts, seed=run.config.seed):
                logger.info("epoch %.1f: %s", run.epoch, sample.text)
        except NewslmError as error:  # a generation error must not abort training
            logger.warning("no sample after epoch %.1f: %s", run.epoch, error)
