"""The layout and server of the demo page. Requires the `demo` extra."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gradio as gr

from newslm.model import LanguageModel
from newslm.utils.errors import NewslmError
from newslm.visualization.demo_views import SUGGESTION_COUNT, DemoViews, render_error

HOST = "127.0.0.1"

_HEADER = """<h1>newslm</h1>
<p><strong>Generated text is fiction.</strong> It may name real people, but it reports no facts.<br>
<span lang="ja">生成された文章はフィクションです。</span></p>"""
# Installed fonts only. Japanese fonts are named so that kanji do not get Chinese glyphs.
_FONTS = ["Hiragino Sans", "Yu Gothic UI", "Noto Sans CJK JP", "system-ui", "sans-serif"]
_CSS = """
.gradio-container { width: 100%; max-width: 56rem !important; margin: 0 auto }
.newslm-error { border-left: 4px solid #dc2626; background: #dc26261a; padding: 0.6em 0.8em;
    overflow-wrap: anywhere }
.newslm-samples li { font-size: 1.1em; line-height: 1.7; white-space: pre-wrap;
    overflow-wrap: anywhere }
.newslm-result table { width: 100% }
.newslm-result :is(table, tr, th, td) { border-color: var(--border-color-primary) !important }
"""


def create_demo(model: LanguageModel) -> gr.Blocks:
    """Return the page for `model`, without starting a server."""
    views = DemoViews(model)
    page = gr.Blocks(title="newslm", analytics_enabled=False)
    with page:
        gr.HTML(_HEADER)
        choices = [("(no label)", ""), *((name, name) for name in model.labels)]
        label = gr.Dropdown(choices, value="", label="Label", visible=bool(model.labels))
        with gr.Tabs(overflow_behavior="wrap"):
            with gr.Tab("Generate"):
                _add_generation_form(views, label)
            with gr.Tab("Next word"):
                _add_suggestion_form(views, label, page)
            with gr.Tab("Surprisal"):
                info = "Darker morphemes are less expected. Hover over one for its surprisal."
                text = gr.Textbox(label="Text to score", info=info, lines=4, max_lines=12)
                _add_submit_button("Score", views.render_surprisal, text, [label, text])
            with gr.Tab("Fill"):
                info = "Mark the blank with ＿ or _, as in 首相は＿を発表した。"
                text = gr.Textbox(label="Text with a blank", info=info)
                _add_submit_button("Fill the blank", views.render_fillers, text, [label, text])
            with gr.Tab("Similar"):
                word = gr.Textbox(label="Word", info="Finds the words with the nearest embeddings.")
                _add_submit_button("Find similar words", views.render_similar_words, word, [word])
    return page


def launch_demo(model: LanguageModel, port: int | None = None) -> gr.Blocks:
    """Serve the page on `HOST` in a background thread. The default `port` is the first free one."""
    page = create_demo(model)
    theme = gr.themes.Default(font=_FONTS, font_mono=["ui-monospace", "monospace"])
    try:
        # Each option is explicit, because Gradio's defaults depend on environment variables.
        page.launch(
            server_name=HOST,
            server_port=port,
            share=False,
            ssr_mode=False,
            mcp_server=False,
            run_history=False,
            enable_monitoring=False,
            max_file_size=0,
            footer_links=[],
            theme=theme.set(block_info_text_color="*neutral_500"),
            css=_CSS,
            inline=False,
            quiet=True,
            prevent_thread_lock=True,
        )
    except OSError as error:
        raise NewslmError(
            f"cannot listen on {HOST} with port={port}; choose another port with --port"
        ) from error
    return page


def _add_generation_form(views: DemoViews, label: gr.Dropdown) -> None:
    prompt = gr.Textbox(label="Prompt", info="The start of the text. It may be empty.")
    with gr.Accordion("Options", open=False):
        with gr.Row():
            sample_count = gr.Slider(1, 10, value=3, step=1, label="Samples")
            sentence_count = gr.Slider(1, 4, value=1, step=1, label="Sentences per sample")
        with gr.Row():
            include = gr.Textbox(label="Required words", placeholder="separated by spaces")
            banned = gr.Textbox(label="Banned words", placeholder="separated by spaces")
        with gr.Row():  # not gr.Number, which replaces an initial None with 0
            temperature = gr.Textbox(label="Temperature", placeholder="default")
            max_chars = gr.Textbox(label="Maximum characters", placeholder="no limit")
            seed = gr.Textbox(label="Seed", placeholder="random")
    options = [sample_count, sentence_count, include, banned, temperature, max_chars, seed]
    _add_submit_button("Generate text", views.render_samples, prompt, [label, prompt, *options])


def _add_suggestion_form(views: DemoViews, label: gr.Dropdown, page: gr.Blocks) -> None:
    text = gr.Textbox(label="Text so far", info="Type, or click a suggestion to append it.")
    with gr.Row(elem_id="suggestions"):
        buttons = [gr.Button("", size="md", min_width=130) for _ in range(SUGGESTION_COUNT)]
    message, words = gr.HTML(), gr.State([])

    def update_suggestions(label: str | None, text: str | None) -> list[Any]:
        try:
            suggestions, error_html = views.predict_words(label, text), ""
        except NewslmError as error:
            suggestions, error_html = [], render_error(error)
        updates = [gr.update(value=f"{word} {p:.1%}", visible=True) for word, p in suggestions]
        updates += [gr.update(visible=False)] * (SUGGESTION_COUNT - len(updates))
        return [error_html, [word for word, _ in suggestions], *updates]

    def append_word(index: int, text: str | None, words: list[str]) -> str:
        return (text or "") + "".join(words[index : index + 1])

    gr.on(
        [page.load, text.change, label.change],
        update_suggestions,
        [label, text],
        [message, words, *buttons],
        trigger_mode="always_last",
        show_progress="hidden",
    )
    for index, button in enumerate(buttons):
        button.click(partial(append_word, index), [text, words], text, show_progress="hidden")


def _add_submit_button(
    caption: str, render: Callable[..., str], textbox: gr.Textbox, inputs: Sequence[Any]
) -> None:
    """Add a button, and below it the HTML that `render` returns on a click or on Enter."""
    button = gr.Button(caption, variant="primary")
    result = gr.HTML(elem_classes="newslm-result", min_height=60)
    gr.on([button.click, textbox.submit], render, inputs, result, show_progress="minimal")
