"""The training loop: the only code that advances a `TrainerState`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from newslm.model import LanguageModel
from newslm.serialization.provenance import Provenance, create_provenance
from newslm.training.batching import Batch, Batcher
from newslm.training.callbacks import Callback
from newslm.training.checkpoints import CheckpointWriter
from newslm.training.history import Record
from newslm.training.interrupts import Interrupted, SignalHandler
from newslm.training.schedule import compute_progress_fraction
from newslm.training.state import TrainerState
from newslm.training.step import TrainStep
from newslm.training.threads import WorkerPool
from newslm.training.validation import MAX_SINGLE_FRACTION, Validator, is_validation_due
from newslm.utils.errors import NewslmError
from newslm.utils.logging import get_logger

logger = get_logger(__name__)


@dataclass(kw_only=True)
class TrainingLoop:
    """Runs steps, validations, callbacks and checkpoints in order. Every rank runs it."""

    state: TrainerState
    train_step: TrainStep
    batcher: Batcher
    validator: Validator
    callbacks: Callback
    checkpoint_writer: CheckpointWriter | None
    signal_handler: SignalHandler
    pool: WorkerPool
    base_provenance: Provenance | None
    # The maximum of `timer.reserved_seconds` over all ranks.
    _reserved_seconds: float = field(default=0.0, init=False)
    _last_checkpoint_seconds: float = field(default=0.0, init=False)

    def run_training(self) -> None:
        """Train until a limit or a signal, then load the best weights into `train_model`."""
        state = self.state
        self._limit_validation_tokens()
        self._save_checkpoint()  # fails early if the directory is not writable
        self.callbacks.on_start(state)
        try:
            is_new_run = not (state.step or state.history.records)
            if is_new_run and state.train_model.trained and state.validation_tokens:
                self._run_validation()  # the initial weights may remain the best
            self._run_steps()
        except KeyboardInterrupt:  # a second SIGINT
            raise Interrupted(state.train_model, state.history) from None
        finally:
            self._finalize_model()
            self.callbacks.on_end(state)

    def _run_steps(self) -> None:
        state = self.state
        batches = self.batcher.iterate_batches(state.progress.tokens)
        while not (state.is_finished or state.signal_number):
            self._run_step(next(batches))
            self.callbacks.on_step(state)
            if is_validation_due(state, self._reserved_seconds):
                self._run_validation()
            if state.is_epoch_end:
                self.callbacks.on_epoch(state)
            if self._is_checkpoint_due():
                self._save_checkpoint()
        # This record follows the checkpoint, so that a resumed run equals an uninterrupted one.
        is_validated = any(record.step == state.step for record in state.history.records[-1:])
        if not (is_validated or state.history.stop_reason):
            self._run_validation()

    def _run_step(self, batch: Batch) -> None:
        state, model_state = self.state, self.state.model_state
        # A checkpoint can hold the state of a different batch size.
        if not (
            batch.continues_previous and model_state and model_state.batch_size == len(batch.inputs)
        ):
            model_state = None
        loss, model_state = self.train_step(
            batch, model_state, state.learning_rate_scale, state.dropout_scale
        )
        state.record_step(batch, loss, model_state)
        if weight := state.ema_weight:
            self._update_ema(weight)
        self._synchronize_ranks()
        self._update_progress_fraction(previous_tokens=state.progress.tokens - batch.token_count)

    def _update_ema(self, weight: float) -> None:
        averages = [parameter.data for parameter in self.state.model.parameters()]
        values = [parameter.data for parameter in self.state.train_model.parameters()]
        stride = self.pool.worker_count
        self.pool.map(
            lambda start: torch._foreach_lerp_(
                averages[start::stride], values[start::stride], weight
            ),
            range(stride),
        )

    def _synchronize_ranks(self) -> None:
        """Share the elapsed time and the stop requests, so that all ranks branch alike."""
        state = self.state
        seconds, self._reserved_seconds, wind_down, signal = state.distributed.all_reduce_max(
            state.timer.elapsed_seconds,
            state.timer.reserved_seconds,
            state.wind_down_requested,
            self.signal_handler.signal_number,
        )
        state.progress.seconds = seconds
        state.wind_down_requested, state.signal_number = bool(wind_down), int(signal)

    def _update_progress_fraction(self, previous_tokens: int) -> None:
        state, progress = self.state, self.state.progress
        if state.wind_down_requested and previous_tokens and not progress.wind_down_start:
            logger.info("winding down at epoch %.1f", previous_tokens / state.epoch_tokens)
            progress.wind_down_start = previous_tokens, progress.fraction
        epochs, budget = state.hyperparameters.epochs, state.config.max_seconds
        max_seconds = budget and max(budget - self._reserved_seconds, budget / 10)
        max_tokens = epochs and epochs * state.epoch_tokens
        progress.fraction = compute_progress_fraction(progress, max_tokens, max_seconds)

    def _limit_validation_tokens(self) -> None:
        """Validate on a prefix if the whole corpus would take too much of `max_seconds`."""
        state, total_tokens = self.state, self.validator.token_count
        state.validation_tokens = state.validation_tokens or total_tokens
        if not (state.config.max_seconds and total_tokens):
            return
        own_seconds = self._apply_to_ema_model(self.validator.measure_seconds_per_token)
        [seconds_per_token] = state.distributed.all_reduce_max(own_seconds)
        max_tokens = int(MAX_SINGLE_FRACTION * state.config.max_seconds / seconds_per_token)
        if max_tokens < state.validation_tokens and not state.history.records:
            state.validation_tokens = max(1, max_tokens)
            logger.warning(
                f"max_seconds={state.config.max_seconds:g} leaves time to validate on only the "
                f"first {state.validation_tokens:,} of {total_tokens:,} tokens; "
                "call newslm.evaluate for the metrics of the whole corpus"
            )
        state.timer.validation_seconds = seconds_per_token * state.validation_tokens

    def _run_validation(self) -> None:
        """Append a record to the history. Without a validation corpus it has only `train_loss`."""
        state, validator = self.state, self.validator
        state.flush_losses(validator.ids_per_token)
        if state.step:
            train_loss = state.pop_mean_loss() * validator.ids_per_token
        else:
            train_loss = validator.estimate_train_loss(state.model)
        perplexity = bits_per_char = None
        if state.validation_tokens:
            start = state.timer.elapsed_seconds
            evaluation = self._apply_to_ema_model(
                lambda model: validator.evaluate_prefix(model, state.validation_tokens)
            )
            state.timer.validation_seconds = state.timer.elapsed_seconds - start
            perplexity, bits_per_char = evaluation.perplexity, evaluation.bits_per_char
        # Rounding differs between GPUs, so all ranks use the metrics of rank 0.
        metrics = state.timer.elapsed_seconds, train_loss, perplexity, bits_per_char
        seconds, train_loss, perplexity, bits_per_char = state.distributed.all_gather(metrics)[0]
        if not math.isfinite(train_loss + (perplexity or 0)):
            self._handle_divergence()
            return
        losses = train_loss, perplexity and math.log(perplexity), perplexity, bits_per_char
        record = Record(state.epoch, state.step, seconds, state.learning_rate, *losses)
        state.append_record(record)
        self.callbacks.on_validation(state, record)

    def _apply_to_ema_model[T](self, function: Callable[[LanguageModel], T]) -> T:
        """Call `function` in a worker thread, which does not stall when one core is occupied."""
        return self.pool.map(function, [self.state.model])[0]

    def _handle_divergence(self) -> None:
        state = self.state
        message = f"the loss is not finite at step {state.step}"
        if not state.history.best:
            raise NewslmError(f"{message}; train again with a lower learning_rate")
        logger.warning("%s; restoring the best weights", message)
        state.history.stop_reason, state.progress.fraction = "diverged", 1.0

    def _is_checkpoint_due(self) -> bool:
        state = self.state
        seconds_since_last = state.progress.seconds - self._last_checkpoint_seconds
        is_overdue = seconds_since_last >= state.config.checkpoint_seconds
        is_due = is_overdue or state.is_epoch_end or bool(state.signal_number)
        return is_due and not state.history.stop_reason

    def _save_checkpoint(self) -> None:
        if not self.checkpoint_writer:
            return
        state = self.state
        state.flush_losses(self.validator.ids_per_token)
        start, self._last_checkpoint_seconds = state.timer.elapsed_seconds, state.progress.seconds
        trainer_state = state.state_dict()
        if state.distributed.is_main:
            state.model.provenance = self._create_provenance(state.timer.elapsed_seconds)
            model = state.model.to_dict()
            self.checkpoint_writer.write_checkpoint(model, trainer_state, state.final_weights)
        state.timer.checkpoint_seconds = state.timer.elapsed_seconds - start

    def _finalize_model(self) -> None:
        state = self.state
        model = state.train_model.eval()
        model.zero_grad()
        model.load_weights(state.final_weights)
        model.trained = True
        state.history.stop_reason = state.get_stop_reason()
        state.history.seconds = state.timer.elapsed_seconds
        model.provenance = self._create_provenance(state.history.seconds)

    def _create_provenance(self, seconds: float) -> Provenance:
        state = self.state
        return create_provenance(
            self.batcher.dataset.corpus,
            self.base_provenance,
            seconds=seconds,
            epochs=state.epoch,
            perplexity=state.history.best_perplexity,
            bits_per_char=state.history.best_bits_per_char,
        )
