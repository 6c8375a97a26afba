"""Statistics of the training text, with which generation scores its hypotheses."""

from newslm.model.features.building import build_feature_index
from newslm.model.features.index import FeatureIndex

__all__ = ["FeatureIndex", "build_feature_index"]
