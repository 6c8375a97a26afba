"""The example notebook runs in a Jupyter kernel and displays its results."""

import re
import shutil

import nbformat
from nbclient import NotebookClient

from newslm import LanguageModel
from tests.test_examples import PROMPTS, ROOT


def test_the_notebook_trains_three_layers_and_displays_curves_and_samples(news_file, tmp_path):
    (tmp_path / "corona-news").mkdir()
    shutil.copy(news_file, tmp_path / "corona-news")
    notebook = nbformat.read(ROOT / "examples" / "corona.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()

    assert LanguageModel.load(tmp_path / "corona-3-layers.safetensors").config.num_layers == 3
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    results = [output.data for output in outputs if output.output_type == "execute_result"]
    media_types = [{*result} - {"text/plain"} for result in results]
    assert media_types == [{"text/html"}, {"image/png"}, {"text/html"}, {"text/html"}]
    stdout = "".join(output.text for output in outputs if output.get("name") == "stdout")
    for prompt in PROMPTS:
        assert re.search(f"\n{prompt}\n(  {prompt}.+\n){{3}}", stdout)
