"""`newslm demo` in Chromium, against a server process that the tests start on 127.0.0.1."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect, sync_playwright

from newslm import LanguageModel, NewslmError, Sampler, Scorer
from newslm.cli.app import app
from tests.scoring.labeled_model import create_labeled_model

TIMEOUT_MILLISECONDS = 90_000
MARKUP = "<b id=injected>東京</b>${7*7}{{label}}"
# The audit hook logs every address that the server binds, resolves or connects to.
SERVER = """
import sys
from newslm.cli import main

def log_address(event, arguments):
    if event in ("socket.bind", "socket.connect"):
        print("address", arguments[1][0], file=sys.stderr)
    elif event == "socket.getaddrinfo":
        print("address", arguments[0], file=sys.stderr)

sys.addaudithook(log_address)
main()
"""


@contextmanager
def run_server(model_path, log_path, *flags):
    command = [sys.executable, "-c", SERVER, "demo", model_path, *flags]
    with (
        log_path.open("w") as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process,
    ):
        try:
            match = re.search(r"http://\S+", process.stdout.readline())
            assert match, log_path.read_text("utf-8")
            yield SimpleNamespace(url=match[0], process=process, log_path=log_path)
        finally:
            process.kill()


@contextmanager
def open_page(browser, url):
    """Yield the page, and fail if it raised an error or tried to reach another host."""
    problems = []

    def block_request(route):
        problems.append(route.request.url)
        route.abort()

    with browser.new_page() as page:
        page.set_default_timeout(TIMEOUT_MILLISECONDS)
        page.route(lambda request_url: not request_url.startswith(url), block_request)
        page.on("pageerror", lambda error: problems.append(error))
        page.goto(url)
        yield page
    assert problems == []


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium")):
        assert not os.environ.get("CI"), "chromium is not on PATH"
        pytest.skip("chromium is not on PATH")
    expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture(scope="module")
def server(news_model, tmp_path_factory):
    with run_server(news_model, tmp_path_factory.mktemp("demo") / "log") as server:
        yield server


@pytest.fixture(scope="module")
def page(browser, server):
    with open_page(browser, server.url) as page:
        yield page


@pytest.fixture(scope="module")
def loaded_model(news_model):
    return LanguageModel.load(news_model)


def submit_form(page, tab, text):
    """Enter `text` in a tab's first text box, click its button, and return its result area."""
    page.get_by_role("tab", name=tab).click()
    panel = page.get_by_role("tabpanel").filter(visible=True)
    expect(page.get_by_role("tab", name=tab)).to_have_attribute("aria-selected", "true")
    panel.get_by_role("textbox").first.fill(text)
    if tab == "Next word":
        return panel
    panel.locator("button.primary").click()
    return panel.locator(".newslm-result").first


def test_generation_uses_the_prompt_and_options(page, loaded_model):
    expect(page.get_by_text("Generated text is fiction.")).to_be_visible()
    expect(page.get_by_role("combobox", name="Label")).to_have_count(0)
    page.get_by_role("tab", name="Generate").click()
    page.get_by_role("button", name="Options").click()
    page.get_by_label("Required words").fill("東京")
    page.get_by_label("Seed").fill("3")
    samples = Sampler(loaded_model).generate("首相", n=3, seed=3, include=["東京"])
    result = submit_form(page, "Generate", "首相")
    expect(result.locator("li")).to_have_text([sample.text for sample in samples])

    page.get_by_label("Seed").fill("1.5")
    expect(submit_form(page, "Generate", "首相")).to_contain_text("“Seed” must be an integer")
    page.get_by_label("Seed").fill("3")


def test_clicking_a_suggestion_appends_it_and_updates_the_suggestions(page, loaded_model):
    text = "新型"
    panel = submit_form(page, "Next word", text)
    buttons = panel.locator("#suggestions button")
    for index in 0, 2:
        suggestions = Sampler(loaded_model).predict(text)
        expect(buttons).to_have_text([f"{word} {p:.1%}" for word, p in suggestions])
        buttons.nth(index).click()
        text += suggestions[index][0]
        expect(panel.get_by_role("textbox")).to_have_value(text)


def test_surprisal_fill_and_similar_show_the_results_of_the_api(page, loaded_model):
    scorer = Scorer(loaded_model)
    (score,) = scorer.score("首相は述べた。")
    spans = submit_form(page, "Surprisal", score.text).locator("span[title]")
    expect(spans).to_have_text([token.text for token in score.tokens])
    expect(spans.first).to_have_attribute("title", f"{score.tokens[0].surprisal:.1f} nats")

    cells = submit_form(page, "Fill", "首相は＿した。").locator("td:first-child")
    expect(cells).to_have_text([score.text for score in scorer.fill("首相は＿した。")])
    cells = submit_form(page, "Similar", "東京").locator("td:first-child")
    expect(cells).to_have_text([word for word, _ in loaded_model.similar("東京")])


@pytest.mark.parametrize(
    ("tab", "text", "message"),
    [
        ("Generate", "あ" * 501, "has 501 characters; shorten it to at most 500"),
        ("Next word", "あ" * 501, "at most 500"),
        ("Surprisal", " \n", "is empty"),
        ("Surprisal", "あ" * 5_001, "at most 5,000"),
        ("Fill", "", "is empty"),
        ("Fill", "首相は述べた。", "one blank"),
        ("Similar", "", "is empty"),
        ("Similar", "𠮷𠮷", "𠮷𠮷"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_invalid_input_shows_a_message(page, tab, text, message):
    expect(submit_form(page, tab, text).get_by_role("alert")).to_contain_text(message)


@pytest.mark.parametrize(
    ("tab", "suffix"), [("Generate", ""), ("Surprisal", ""), ("Fill", "＿"), ("Fill", "＿と＿")]
)
def test_markup_is_displayed_as_text(page, tab, suffix):
    expect(submit_form(page, tab, MARKUP + suffix)).to_contain_text(MARKUP)
    expect(page.locator("#injected")).to_have_count(0)


def test_the_page_fits_the_width_of_a_phone(page):
    result = submit_form(page, "Surprisal", "a" * 300)
    expect(result).to_contain_text("a" * 300)
    original_size = page.viewport_size
    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("document.documentElement.scrollWidth <= 375")
    expect(page.get_by_role("tab")).to_have_count(5)
    assert result.bounding_box()["width"] <= 375
    page.set_viewport_size(original_size)


def test_the_server_uses_only_the_loopback_address(page, server):
    expect(submit_form(page, "Surprisal", "大阪")).to_contain_text("大阪")
    assert set(re.findall(r"address (\S+)", server.log_path.read_text("utf-8"))) == {"127.0.0.1"}


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_a_labeled_model_has_a_label_choice_and_ctrl_c_stops_the_server(browser, tmp_path):
    model = create_labeled_model()
    model.save(tmp_path / "model")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with run_server(tmp_path / "model", tmp_path / "log", f"--port={port}") as server:
        assert server.url == f"http://127.0.0.1:{port}/"
        with open_page(browser, server.url) as page:
            for label in None, "health":
                page.get_by_role("combobox", name="Label").click()
                page.get_by_role("option", name=label or "(no label)").click()
                expect(page.get_by_role("option")).to_have_count(0)  # the list closes gradually
                (score,) = Scorer(model).score("政府はマスクを配った。", label=label)
                result = submit_form(page, "Surprisal", score.text)
                expect(result).to_contain_text(f"log-probability {score.log_prob:.1f}")
            server.process.send_signal(signal.SIGINT)
            assert server.process.wait(60) == 130


def test_a_port_in_use_is_reported(loaded_model):
    from newslm.visualization.demo import launch_demo

    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        pytest.raises(NewslmError, match="--port"),
    ):
        launch_demo(loaded_model, listener.getsockname()[1])


def test_a_missing_extra_gives_the_install_command(news_model, monkeypatch):
    monkeypatch.setitem(sys.modules, "gradio", None)
    with pytest.raises(NewslmError, match='pip install "gradio'):
        app(["demo", str(news_model)])
