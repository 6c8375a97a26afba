"""The `generate` command."""

from dataclasses import dataclass
from typing import Annotated

from cyclopts import Parameter

from newslm.cli.app import (
    Device,
    Json,
    Model,
    app,
    create_flag_group,
    get_given_options,
    load_model,
)
from newslm.cli.console import escape_controls, print_json
from newslm.config import SampleConfig
from newslm.config.checks import Count
from newslm.utils.progress import create_progress_bar


@dataclass(frozen=True, kw_only=True)
class _SampleFlags(SampleConfig):
    n: Annotated[Count, Parameter(name="-n")] = SampleConfig.n


@app.command(sort_key=2)
def generate(
    model: Model,
    /,
    *prompt: Annotated[str, Parameter(help="The start of the text.")],
    avoid: Annotated[str | None, Parameter(help="A corpus not to copy long n-grams from.")] = None,
    json: Json = False,
    device: Device = "cpu",
    sampling: Annotated[_SampleFlags | None, create_flag_group("Sampling")] = None,
) -> None:
    """Generate samples, one per line."""
    from newslm.generation import Sampler

    loaded = load_model(model, device)
    sampler = Sampler(loaded, avoid=loaded.vocab.read(avoid) if avoid else None)
    samples = sampler.stream(prompt or "", **get_given_options(sampling))
    total = max(1, len(prompt)) * (sampling or _SampleFlags()).n
    with create_progress_bar(total=total, unit="sample", leave=False) as bar:
        for sample in samples:
            bar.update()
            with bar.external_write_mode():  # stdout and the bar may share a terminal
                if json:
                    print_json(sample)
                else:
                    print(*map(escape_controls, sample.text.splitlines()))
