"""`Trainer`, which assembles the components of a run."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

import torch
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer

from newslm.config import TrainConfig
from newslm.model import LanguageModel, unwrap_model
from newslm.model.cooccurrence import initialize_from_cooccurrences
from newslm.model.hyperparameters import HyperparameterRules, Hyperparameters
from newslm.serialization.provenance import get_base_provenance
from newslm.training.batching import Batcher
from newslm.training.callbacks import Callback, CallbackList, EarlyStopping, JsonLinesLog
from newslm.training.checkpoints import Checkpoint, CheckpointWriter, load_checkpoint
from newslm.training.dataset import SequenceDataset
from newslm.training.devices import fork_seeded_rng, select_device
from newslm.training.distributed import join_process_group
from newslm.training.history import History
from newslm.training.interrupts import SignalHandler, raise_deferred_signal
from newslm.training.loop import TrainingLoop
from newslm.training.optimizers import (
    OptimizerFactory,
    create_builtin_optimizer,
    create_custom_optimizer,
    describe_optimizer,
)
from newslm.training.progress import ProgressBar, ProgressLog
from newslm.training.signature import Signature, compute_signature
from newslm.training.state import TrainerState
from newslm.training.static_step import CudaGraphTrainStep
from newslm.training.step import TrainStep
from newslm.training.threaded_step import ThreadedTrainStep
from newslm.training.threads import WorkerPool
from newslm.training.timer import TrainingTimer
from newslm.training.validation import Validator
from newslm.utils.errors import NewslmError
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

# GradScaler's default of 2**16 overflows float16 in the first steps, which are then skipped.
INITIAL_LOSS_SCALE = 2.0**14
# Per second of `max_seconds`, so that initializing the embeddings takes about 5% of it.
COOCCURRENCE_TOKEN_RATE = 100_000


class Trainer:
    """Moves a model to its device and trains it there.

    Args:
        model: A `LanguageModel`, or its `torch.compile` wrapper, which then runs every step.
        optimizer: A function from the model's parameters to a `torch.optim.Optimizer`.
        train_step: `TrainStep` or a subclass. By default, the device and `config` decide.
    """

    def __init__(
        self,
        model: LanguageModel,
        config: TrainConfig | None = None,
        callbacks: Iterable[Callback] = (),
        optimizer: OptimizerFactory | None = None,
        train_step: type[TrainStep] | None = None,
    ) -> None:
        self.config = config = config or TrainConfig()
        if optimizer and (config.learning_rate or config.weight_decay is not None):
            raise NewslmError(
                "learning_rate and weight_decay do not apply to a custom optimizer; "
                "set them in the function that creates it"
            )
        if train_step and not (isinstance(train_step, type) and issubclass(train_step, TrainStep)):
            raise NewslmError(f"train_step={train_step!r:.40}; expected a subclass of TrainStep")
        self.device = select_device(config.device)
        self.model, self._module = unwrap_model(model), model
        self._optimizer_factory, self._train_step_class = optimizer, train_step
        if self.model.embedding.dtype in (torch.bfloat16, torch.float16):
            logger.warning("converting the 16-bit weights to float32; amp=True gives 16-bit speed")
            self.model.float()
        self.model.to(self.device)
        self.callbacks: list[Callback] = [ProgressLog()]
        if config.patience:
            self.callbacks.append(EarlyStopping(config.patience))
        if config.log_file:
            self.callbacks.append(JsonLinesLog(config.log_file))
        if config.progress:
            self.callbacks.append(ProgressBar())
        self.callbacks += callbacks

    def fit(self, train: SequenceDataset, valid: SequenceDataset | None = None) -> History:
        """Train, and leave the model in eval mode with the weights that validated best.

        A stop signal has the same result. Afterward, SIGINT raises `Interrupted`, and SIGTERM is
        sent to its original handler.
        """
        checkpoint = load_checkpoint(self.config)
        with self.fit_deferring_signals(train, valid, checkpoint=checkpoint) as history:
            return history

    @contextmanager
    def fit_deferring_signals(
        self,
        train: SequenceDataset,
        valid: SequenceDataset | None,
        *,
        checkpoint: Checkpoint | None,
        job_signature: Signature | None = None,
    ) -> Iterator[History]:
        """As `fit`, but defer signals until the `with` block, which can save the model, exits.

        `job_signature` holds the caller's options that must not change on resume.
        """
        self._check_dataset("training", train)
        if valid is not None:
            self._check_dataset("validation", valid)
            self.model.map_label_ids(valid.corpus)  # rejects an unknown label before training
        model, config = self.model.to(self.device), self.config
        label_ids = model.map_label_ids(train.corpus) if model.labels else None
        model.index_text(train.corpus)
        model.context = model.config.context  # these differ in some format 2 models
        timer, signal_handler = TrainingTimer(), SignalHandler()
        factory = self._optimizer_factory
        optimizer = create_custom_optimizer(model, factory) if factory else None
        with ExitStack() as stack:
            stack.enter_context(signal_handler.defer_signals())
            distributed = stack.enter_context(join_process_group(self.device))
            writer = None
            if config.checkpoint_dir:
                description = describe_optimizer(optimizer) if optimizer else None
                signature = compute_signature(model, config, train, valid, description)
                writer = CheckpointWriter(config.checkpoint_dir, (job_signature or {}) | signature)
                stack.enter_context(
                    writer.acquire_directory(checkpoint, config.resume, distributed)
                )
            stack.enter_context(fork_seeded_rng(config.seed + distributed.rank, self.device))
            if not checkpoint:
                self._initialize_embedding(train)

            hyperparameters = self._resolve_hyperparameters(train, valid, checkpoint, optimizer)
            is_single_cpu_process = self.device.type == "cpu" and distributed.world_size == 1
            pool = WorkerPool(
                enabled=is_single_cpu_process and not self._has_custom_forward,
                adaptive=bool(config.max_seconds),
            )
            uses_float16 = config.amp and self.device.type == "cuda"
            state = TrainerState(
                config=config,
                hyperparameters=hyperparameters,
                epoch_tokens=train.num_tokens,
                distributed=distributed,
                timer=timer,
                train_model=model.train(),
                optimizer=optimizer
                or create_builtin_optimizer(model, config, hyperparameters, pool),
                scaler=torch.amp.GradScaler("cuda", INITIAL_LOSS_SCALE, enabled=uses_float16),
            )
            train_step = self._create_train_step(state, pool)
            base_provenance = get_base_provenance(model)
            if checkpoint:
                state.load_state_dict(checkpoint.trainer_state, checkpoint.model["weights"])
                base_provenance = checkpoint.model["provenance"].get("base_model", base_provenance)
                logger.info("resuming from step %d, at epoch %.1f", state.step, state.epoch)
            batcher = Batcher(
                train,
                model.config.context,
                hyperparameters.batch_tokens,
                config.seed,
                distributed,
                hyperparameters.bptt_length,
                label_ids,
            )
            TrainingLoop(
                state=state,
                train_step=train_step,
                batcher=batcher,
                validator=Validator(model, train, valid),
                callbacks=CallbackList(self.callbacks if distributed.is_main else []),
                checkpoint_writer=writer,
                signal_handler=signal_handler,
                pool=pool,
                base_provenance=base_provenance,
            ).run_training()
            yield state.history
        if signal_number := signal_handler.signal_number or state.signal_number:
            raise_deferred_signal(signal_number, model, state.history)

    @property
    def _has_custom_forward(self) -> bool:
        """Whether steps run compiled or user code, which may be neither thread-safe nor static."""
        return self._module is not self.model or self._train_step_class is not None

    def _initialize_embedding(self, train: SequenceDataset) -> None:
        """Replace a random embedding, but not one that the caller has set, trained or frozen."""
        model, max_seconds = self.model, self.config.max_seconds
        is_new = not model.trained and model.config.init == "unigram"
        if is_new and model.embedding.requires_grad and model.has_random_embedding:
            token_count = min(train.num_tokens, (max_seconds or math.inf) * COOCCURRENCE_TOKEN_RATE)
            ids = train.sequences.targets[: math.ceil(token_count)]
            initialize_from_cooccurrences(model.embedding, ids, self.config.seed)

    def _create_train_step(self, state: TrainerState, pool: WorkerPool) -> TrainStep:
        world_size = state.distributed.world_size
        module: nn.Module = self._module
        if world_size > 1:
            module = DistributedDataParallel(module)
        arguments = module, state.optimizer, state.scaler, self.config, pool, world_size
        if pool.enabled:
            return ThreadedTrainStep(*arguments)
        is_static = world_size == 1 and not (self._has_custom_forward or self._optimizer_factory)
        if is_static and self.config.cuda_graphs and self.device.type == "cuda":
            return CudaGraphTrainStep(*arguments, bptt_length=state.hyperparameters.bptt_length)
        return (self._train_step_class or TrainStep)(*arguments)

    def _resolve_hyperparameters(
        self,
        train: SequenceDataset,
        valid: SequenceDataset | None,
        checkpoint: Checkpoint | None,
        optimizer: Optimizer | None,
    ) -> Hyperparameters:
        if checkpoint:  # the rules would give different values on a different device
            return Hyperparameters(**checkpoint.trainer_state["hyperparameters"])
        config, model = self.config, self.model
        if model.trained and not (valid or config.epochs or config.max_seconds):
            config = replace(config, epochs=1)  # without validation, overfitting is undetectable
        rules = HyperparameterRules(train.vocab, train.num_tokens, self.device.type, config)
        hyperparameters = rules.resolve_hyperparameters(model.config, model.trained)
        if not optimizer:
            return hyperparameters
        learning_rate = max(float(group["lr"]) for group in optimizer.param_groups)
        return replace(hyperparameters, learning_rate=learning_rate)

    def _check_dataset(self, role: str, dataset: SequenceDataset) -> None:
        if not isinstance(dataset, SequenceDataset):
            raise NewslmError(
                f"the {role} data is a {type(dataset).__name__}; "
                "expected SequenceDataset(corpus, model.vocab)"
            )
        if dataset.vocab.words != self.model.vocab.words:
            raise NewslmError(f"the {role} data has another vocabulary; build it with model.vocab")
        if not len(dataset):
            raise NewslmError(f"the {role} data has no sentences; pass a nonempty corpus")
