"""Datasets, batching, the optimizer, checkpoints and the `Trainer` that composes them."""

from newslm.training.callbacks import Callback
from newslm.training.dataset import SequenceDataset, collate
from newslm.training.history import History, Record, check_plottable
from newslm.training.interrupts import Interrupted
from newslm.training.soap import SOAP
from newslm.training.state import TrainerState
from newslm.training.step import TrainStep
from newslm.training.trainer import Trainer

__all__ = [
    "SOAP",
    "Callback",
    "History",
    "Interrupted",
    "Record",
    "SequenceDataset",
    "TrainStep",
    "Trainer",
    "TrainerState",
    "check_plottable",
    "collate",
]
