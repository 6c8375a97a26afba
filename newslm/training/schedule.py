"""Training progress, and the learning rate, dropout and EMA schedules that depend on it."""

from dataclasses import dataclass

WARMUP_STEPS = 20
DROPOUT_WARMUP_EPOCHS = 4
DECAY_START_FRACTION = 0.4
# Weight averaging replaces the rest of a decay to zero, and reaches a lower validation loss.
FINAL_LEARNING_RATE_SCALE = 0.15
# The length of an early final decay, relative to the number of tokens before it.
WIND_DOWN_FRACTION = 0.25
# The EMA covers about this fraction of the steps so far, and is updated at this step interval.
EMA_WINDOW_FRACTION, EMA_INTERVAL = 0.1, 4


@dataclass
class TrainProgress:
    """The counters on which all schedules depend. Checkpoints store the fields by name."""

    step: int = 0
    tokens: int = 0
    seconds: float = 0.0
    fraction: float = 0.0
    """0 at the start of the run and 1 at its end."""
    wind_down_start: tuple[int, float] | None = None
    """The values of `tokens` and `fraction` at which an early final decay started."""


def compute_progress_fraction(
    progress: TrainProgress, max_tokens: int | None, max_seconds: float | None
) -> float:
    """Return the largest consumed fraction of the token, time and wind-down limits."""
    fractions = [progress.fraction]
    if max_tokens is not None:
        fractions.append(progress.tokens / max_tokens)
    if max_seconds is not None:
        fractions.append(progress.seconds / max_seconds)
    if progress.wind_down_start:
        start_tokens, start_fraction = progress.wind_down_start
        decay_fraction = (progress.tokens - start_tokens) / (WIND_DOWN_FRACTION * start_tokens)
        fractions.append(1 - (1 - max(start_fraction, DECAY_START_FRACTION)) * (1 - decay_fraction))
    return min(1.0, max(fractions))


def compute_dropout_scale(epoch: float) -> float:
    """Return the dropout multiplier. Before the text repeats, dropout only slows convergence."""
    return min(1.0, epoch / DROPOUT_WARMUP_EPOCHS) ** 2


def compute_learning_rate_scale(progress: TrainProgress) -> float:
    """Return the learning rate multiplier: a linear warmup, a constant, then a linear decay."""
    decay_fraction = max(0.0, progress.fraction - DECAY_START_FRACTION) / (1 - DECAY_START_FRACTION)
    warmup_scale = (progress.step + 1) / WARMUP_STEPS
    return min(warmup_scale, 1 - (1 - FINAL_LEARNING_RATE_SCALE) * decay_fraction)


def compute_ema_weight(step: int) -> float:
    """Return the weight of the current parameters in the EMA after `step` steps; 0 to skip."""
    weight = min(1.0, EMA_INTERVAL / (EMA_WINDOW_FRACTION * step))
    return weight if weight == 1 or step % EMA_INTERVAL == 0 else 0.0
