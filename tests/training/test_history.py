import math
import sys
from xml.etree import ElementTree

import pytest
from matplotlib.figure import Figure

from newslm import History, NewslmError
from newslm.training import Record


def create_history(record_count=3, validated=True):
    records = []
    for epoch in range(1, record_count + 1):
        metrics = (5 / epoch, math.exp(5 / epoch), 4 / epoch) if validated else (None,) * 3
        records.append(Record(epoch, 100 * epoch, 2.0 * epoch, 0.01, 6 / epoch, *metrics))
    step_losses = [(step, 4 + (-1) ** step) for step in range(1, 100 * record_count + 1)]
    return History(records, "epochs", 7.0, step_losses=step_losses)


def get_curves(axes):
    return {line.get_label(): line.get_xydata() for line in axes.lines}


def test_plot_returns_a_figure_with_step_losses_and_both_perplexities(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    history = create_history()
    figure = history.plot()
    assert isinstance(figure, Figure)
    loss_axes, perplexity_axes, bits_axes = figure.axes
    assert list(map(tuple, loss_axes.lines[0].get_xydata())) == history.step_losses
    curves = get_curves(perplexity_axes)
    assert curves["training"][10:, 1] == pytest.approx(math.exp(4), rel=0.2)
    assert curves["validation"].tolist() == [[r.step, r.valid_perplexity] for r in history.records]
    assert get_curves(bits_axes)["validation"][-1].tolist() == [300, 4 / 3]
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "history",
    [
        History(),
        create_history(validated=False),
        History(create_history(1).records),
        History(step_losses=[(1, 5.0), (2, 1e6), (3, math.inf), (4, math.nan)]),
    ],
    ids=["empty", "not validated", "one record", "diverged"],
)
def test_plot_saves_incomplete_histories(history, tmp_path):
    history.plot(tmp_path / "curves.svg")
    assert ElementTree.parse(tmp_path / "curves.svg").getroot().tag.endswith("svg")


def test_plot_without_matplotlib_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(NewslmError, match='pip install "matplotlib'):
        create_history().plot()


def test_html_shows_the_first_and_last_records_of_a_long_run():
    _, table = ElementTree.fromstring(f"<div>{create_history(50)._repr_html_()}</div>")
    steps = [row[1].text for row in table.iter("tr")]
    assert steps[:2] + steps[-1:] == ["step", "100", "5,000"]
    assert len(steps) == 12
    assert "not validated" in create_history(validated=False)._repr_html_()
