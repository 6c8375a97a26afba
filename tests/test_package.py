import pytest

import newslm


def test_submodules_resolve_after_importing_only_the_package(python):
    code = (
        "import sys, newslm; "
        "newslm.text.normalize, newslm.data.stats, newslm.testing.check_tokenizer; "
        "assert 'torch' not in sys.modules; "
        "print(newslm.workflows.train_with_history.__name__)"
    )
    assert python("-c", code).strip() == "train_with_history"


@pytest.mark.parametrize("name", ["missing", "missing.name", "", "__main__.main", "__wrapped__"])
def test_an_unknown_attribute_raises_attribute_error(name):
    with pytest.raises(AttributeError, match="has no attribute"):
        getattr(newslm, name)
