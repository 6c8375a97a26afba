"""Options for a complete training job, from source files to a saved model."""

from dataclasses import dataclass
from pathlib import Path

from newslm.config.checks import Config, Count, Fraction


@dataclass(frozen=True, kw_only=True)
class JobConfig(Config):
    """The options of `newslm.train` for data preparation and outputs."""

    valid: tuple[Path, ...] = ()
    """Validation files. By default a part of the training text is held out."""
    valid_fraction: Fraction | None = None
    """Fraction of the text to hold out for validation, or 0 for none. By default about 5%."""
    deduplicate: bool = True
    """Keep only the first copy of each sentence in raw training text."""
    min_count: Count | None = None
    """Encode words with fewer occurrences as characters. By default it depends on the corpus."""
    max_size: Count | None = None
    """Maximum vocabulary size."""
    init_from: str | Path | None = None
    """Fine-tune this model: a file, a model directory or a Hugging Face repository id."""
    fingerprints: bool = True
    """Store sentence hashes and frequent n-grams, which generation uses to rank its candidates."""
    plot: Path | None = None
    """Write the learning curves to this image file."""
    watch: tuple[str, ...] = ()
    """After each epoch, log a sample sentence for each of these prompts."""
