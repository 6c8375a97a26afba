"""The `demo` command."""

import os
import sys
import time
import webbrowser
from typing import Annotated

from cyclopts import Parameter, validators

from newslm.cli.app import Device, Model, app, load_model
from newslm.utils.extras import require_extra

Port = Annotated[
    int | None,
    Parameter(
        validator=validators.Number(gte=1, lte=65535),
        help="The TCP port. By default, the first free port from 7860.",
    ),
]


@app.command(name="demo", sort_key=4.2)
def serve_demo(
    model: Model,
    /,
    *,
    port: Port = None,
    browser: Annotated[bool, Parameter(help="In a terminal, open the page in a browser.")] = True,
    device: Device = "cpu",
) -> None:
    """Serve a local web page for generating and scoring text with a model."""
    require_extra("demo", "newslm demo", "gradio")
    loaded = load_model(model, device)
    from newslm.visualization.demo import HOST, launch_demo

    os.environ["no_proxy"] = HOST  # Gradio requests its own URL at startup
    url = str(launch_demo(loaded, port).local_url)
    print(f"Serving the demo at {url} (press Ctrl-C to stop)", flush=True)
    if browser and sys.stdout.isatty():
        webbrowser.open(url)
    while True:
        time.sleep(3600)
