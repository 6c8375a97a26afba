"""The demo page's event handlers. Each calls the public API and returns escaped HTML."""

from collections.abc import Callable
from functools import wraps
from html import escape

from newslm.generation import Sampler
from newslm.model import LanguageModel
from newslm.scoring import Scorer
from newslm.utils.errors import NewslmError
from newslm.utils.html import render_table
from newslm.visualization.surprisal import render_score

MAX_PROMPT_LENGTH, MAX_TEXT_LENGTH, MAX_WORD_LENGTH = 500, 5_000, 50  # characters
SUGGESTION_COUNT = 10


def render_error(error: NewslmError) -> str:
    return f'<p class="newslm-error" role="alert">{escape(str(error))}</p>'


def _catch_errors[**P](render: Callable[P, str]) -> Callable[P, str]:
    """Make `render` return the message of a NewslmError as HTML instead of raising it."""

    @wraps(render)
    def render_or_report(*args: P.args, **kwargs: P.kwargs) -> str:
        try:
            return render(*args, **kwargs)
        except NewslmError as error:
            return render_error(error)

    return render_or_report


class DemoViews:
    """The handlers for one model. An empty or None `label` means no label."""

    def __init__(self, model: LanguageModel) -> None:
        self._model, self._sampler, self._scorer = model, Sampler(model), Scorer(model)

    @_catch_errors
    def render_samples(
        self,
        label: str | None,
        prompt: str | None,
        sample_count: int,
        sentence_count: int,
        include: str | None,
        banned: str | None,
        temperature: str | None,
        max_chars: str | None,
        seed: str | None,
    ) -> str:
        samples = self._sampler.generate(
            _check_length("Prompt", prompt, MAX_PROMPT_LENGTH),
            label=label or None,
            n=sample_count,
            sentences=sentence_count,
            include=_check_length("Required words", include, MAX_WORD_LENGTH).split(),
            banned=_check_length("Banned words", banned, MAX_PROMPT_LENGTH).split(),
            temperature=_parse_number("Temperature", temperature, float),
            max_chars=_parse_number("Maximum characters", max_chars, int),
            seed=_parse_number("Seed", seed, int),
        )
        items = "".join(f"<li>{escape(sample.text)}</li>" for sample in samples)
        return f'<ol class="newslm-samples" lang="ja">{items}</ol>'

    def predict_words(self, label: str | None, text: str | None) -> list[tuple[str, float]]:
        prompt = _check_length("Text so far", text, MAX_PROMPT_LENGTH)
        return self._sampler.predict(prompt, k=SUGGESTION_COUNT, label=label or None)

    @_catch_errors
    def render_surprisal(self, label: str | None, text: str | None) -> str:
        text = _check_required("Text to score", text, MAX_TEXT_LENGTH)
        return render_score(self._scorer.score(text, label=label or None)[0])

    @_catch_errors
    def render_fillers(self, label: str | None, text: str | None) -> str:
        text = _check_required("Text with a blank", text, MAX_PROMPT_LENGTH)
        scores = self._scorer.fill(text, label=label or None)
        rows = [(score.text, f"{score.log_prob:.1f}") for score in scores]
        return render_table(rows, columns=["Text", "Log-probability"])

    @_catch_errors
    def render_similar_words(self, word: str | None) -> str:
        neighbors = self._model.similar(_check_required("Word", word, MAX_WORD_LENGTH).strip())
        rows = [(neighbor, f"{cosine:.2f}") for neighbor, cosine in neighbors]
        return render_table(rows, columns=["Word", "Cosine similarity"])


def _check_length(field: str, text: str | None, max_length: int) -> str:
    if text and len(text) > max_length:
        raise NewslmError(
            f"“{field}” has {len(text):,} characters; shorten it to at most {max_length:,}."
        )
    return text or ""


def _check_required(field: str, text: str | None, max_length: int) -> str:
    if not (text and text.strip()):
        raise NewslmError(f"“{field}” is empty; enter some text.")
    return _check_length(field, text, max_length)


def _parse_number(field: str, text: str | None, number_type: type[float]) -> float | None:
    """Return `text` as a number, or None if it is blank."""
    try:
        return number_type(text) if text and text.strip() else None
    except ValueError:
        expected = "an integer" if number_type is int else "a number"
        raise NewslmError(f"“{field}” must be {expected}, not {text!r:.40}.") from None
