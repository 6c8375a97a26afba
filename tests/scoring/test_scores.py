"""Regions, token tables and HTML of a `Score`."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from newslm import NewslmError, Scorer
from newslm.scoring import tabulate_tokens

REGIONS = ["知事は", "ﾏｽｸを", "知事は", "配った。"]


@pytest.fixture(scope="module")
def score(overfit_model):
    return Scorer(overfit_model).score(" ".join(REGIONS[:2]) + "".join(REGIONS[2:]))[0]


def test_each_region_sums_the_surprisals_of_its_morphemes(overfit_model):
    (score,) = Scorer(overfit_model).score("".join(REGIONS))
    surprisals = [token.surprisal for token in score.tokens]
    expected = [sum(surprisals[i:j]) for i, j in [(0, 2), (2, 4), (4, 6), (6, 9)]]
    assert score.get_region_surprisals(REGIONS) == pytest.approx(expected)
    assert sum(expected) + score.end_surprisal == pytest.approx(-score.log_prob)
    regions = [(np.int64(3), 7), "配った。", [0, 3]]
    assert score.get_region_surprisals(regions) == pytest.approx(
        [expected[1], expected[3], expected[0]]
    )
    assert score.get_region_surprisals([(3, 3), ""]) == [0, 0]


@pytest.mark.parametrize(
    ("regions", "message"),
    [
        (["知"], "splits the morpheme '知事' at offsets 0 to 2"),
        ([(1, 3)], "splits the morpheme"),
        (["配った。", "知事は"], "does not occur"),
        ([(0, 99)], "offsets from 0 to 15"),
        ([(3, 0)], "offsets from 0 to 15"),
        ((0, 3), "each region must be"),
        ("知事は", "must be a list"),
    ],
)
def test_invalid_regions_are_rejected(score, regions, message):
    with pytest.raises(NewslmError, match=message):
        score.get_region_surprisals(regions)


def test_the_token_table_has_one_row_per_morpheme(overfit_model, score):
    scores = [score, *Scorer(overfit_model).score(["", "猫"])]
    frame = pd.DataFrame(tabulate_tokens(scores))
    assert frame["text_index"].tolist() == [0] * len(score.tokens) + [2]
    assert frame["surprisal"].tolist()[:-1] == [token.surprisal for token in score.tokens]
    assert frame.iloc[-1].drop("surprisal").to_dict() == {
        "text_index": 2,
        "token_index": 0,
        "text": "猫",
        "unknown": True,
        "start": 0,
        "end": 1,
    }
    assert tabulate_tokens(score) == tabulate_tokens([score])


@pytest.mark.parametrize(
    "text", ['政府は<img src=x onerror="alert(1)">&amp;\n ﾏｽｸを</div>配った。 ', "", "１２３㍿"]
)
def test_html_contains_the_exact_text_and_no_markup_from_it(overfit_model, text):
    (score,) = Scorer(overfit_model).score(text)
    body, _ = ElementTree.fromstring(score._repr_html_())
    assert "".join(body.itertext()) == text
    assert [element.tag for element in body.iter()][1:] == ["span"] * len(score.tokens)


def test_html_opacity_increases_with_surprisal(score):
    body, _ = ElementTree.fromstring(score._repr_html_())
    opacities = [float(span.get("style").split(",")[3].split(")")[0]) for span in body]
    by_surprisal = [opacities[i] for i in np.argsort([t.surprisal for t in score.tokens])]
    assert by_surprisal == sorted(opacities)
    assert by_surprisal[-1] - by_surprisal[0] > 0.3
