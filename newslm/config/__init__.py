"""Every option, declared once. The command line derives its flags from these dataclasses."""

from newslm.config.job import JobConfig
from newslm.config.model import ModelConfig
from newslm.config.reading import ReadConfig, SourceConfig
from newslm.config.sampling import SampleConfig
from newslm.config.training import TrainConfig

__all__ = ["JobConfig", "ModelConfig", "ReadConfig", "SampleConfig", "SourceConfig", "TrainConfig"]
