"""Train a base model within a time budget, for use with `newslm train --init-from`.

    pip install 'path/to/newslm[hub]'
    python examples/base_model.py --minutes 25 --out base            # streams Japanese Wikipedia
    python examples/base_model.py --minutes 25 --out base CORPUS...  # reads local sources

The output is a `save_pretrained` directory. Wikipedia text is licensed under CC BY-SA.
"""

import argparse
import logging
import math
import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import torch

import newslm
from newslm.workflows import train_with_history

# Corpus size per second of budget. The CPU rate allows a small model a few epochs on two cores.
CPU_CHARS_PER_SECOND = 9_000
GPU_CHARS_PER_SECOND = 100_000
# The beginnings of many articles cover more topics than a few complete articles.
MAX_ARTICLE_CHARS = 3_000
# On a slow connection, streaming stops after this fraction of the budget.
MAX_STREAMING_FRACTION = 0.25


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("sources", nargs="*", help="local files, directories or glob patterns")
    parser.add_argument("--minutes", type=float, default=25, help="time budget, including reading")
    parser.add_argument("--out", type=Path, default=Path("base"), help="output directory")
    parser.add_argument("--dataset", default="wikimedia/wikipedia", help="data set to stream")
    parser.add_argument("--subset", help="its configuration (default for Wikipedia: 20231101.ja)")
    parser.add_argument("--column", help="the text column (default for a data set: text)")
    parser.add_argument("--max-chars", type=int, help="characters to stream (default: by budget)")
    arguments = parser.parse_args()
    if not 0 < arguments.minutes < math.inf:
        parser.error(f"--minutes must be a positive number, not {arguments.minutes}")
    if not (find_spec("huggingface_hub") and (arguments.sources or find_spec("datasets"))):
        parser.error("the hub extra is required; run: pip install huggingface-hub datasets")
    if arguments.dataset == parser.get_default("dataset"):
        arguments.subset = arguments.subset or "20231101.ja"
    return arguments


def extract_prose(article: str) -> str:
    """Return the leading paragraphs of `article`, without headings and list items."""
    paragraphs, char_count = [], 0
    for line in map(str.strip, article.splitlines()):
        if line.endswith("。") and char_count < MAX_ARTICLE_CHARS:
            paragraphs.append(line)
            char_count += len(line)
    return "\n".join(paragraphs)


def stream_articles(arguments: argparse.Namespace) -> Iterator[str]:
    """Yield articles until the character limit or the streaming deadline is reached."""
    from datasets import load_dataset

    budget_seconds, column = 60 * arguments.minutes, arguments.column or "text"
    rate = GPU_CHARS_PER_SECOND if torch.cuda.is_available() else CPU_CHARS_PER_SECOND
    remaining_chars = arguments.max_chars or rate * budget_seconds
    try:
        records = load_dataset(arguments.dataset, arguments.subset, split="train", streaming=True)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot load --dataset {arguments.dataset}: {error}; or pass a local source")
    deadline = time.monotonic() + MAX_STREAMING_FRACTION * budget_seconds
    for record in records:
        if column not in record:
            sys.exit(f"--column {column} is not in the data set; expected one of {list(record)}")
        if prose := extract_prose(record[column] or ""):
            yield prose
            remaining_chars -= len(prose)
        if remaining_chars <= 0 or time.monotonic() > deadline:
            return


def main() -> None:
    arguments = parse_arguments()
    budget_seconds = 60 * arguments.minutes
    deadline = time.monotonic() + budget_seconds
    logging.basicConfig(format="%(message)s")
    logging.getLogger("newslm").setLevel(logging.INFO)
    arguments.out.mkdir(parents=True, exist_ok=True)

    if arguments.sources:
        corpus = newslm.Corpus.read(arguments.sources, column=arguments.column)
    else:
        corpus = newslm.Corpus.from_texts(stream_articles(arguments))
    # Training gets at least half of the budget, however long reading took.
    max_seconds = max(deadline - time.monotonic(), budget_seconds / 2)
    # With `out`, an interrupted run is saved too.
    out = arguments.out / "model.safetensors"
    model, history = train_with_history(corpus, out=out, max_seconds=max_seconds)
    if not history.completed:
        sys.exit(f"training stopped early: stop_reason={history.stop_reason}")
    model.save_pretrained(arguments.out)
    print(f"Next: newslm train MY_ARTICLES --init-from {arguments.out} --out my.safetensors")


if __name__ == "__main__":
    try:
        main()
    except (newslm.NewslmError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
