"""Sampling, splitting and cross-validation beside the data. One seed gives the same rows everywhere."""

from gpueval.model_selection.fixed import PredefinedSplit, TimeSeriesSplit
from gpueval.model_selection.group_kfold import GroupKFold, StratifiedGroupKFold
from gpueval.model_selection.holdout import GroupShuffleSplit, ShuffleSplit, StratifiedShuffleSplit, train_test_split
from gpueval.model_selection.kfold import KFold, RepeatedKFold, RepeatedStratifiedKFold, StratifiedKFold
from gpueval.model_selection.leave_out import LeaveOneGroupOut, LeaveOneOut, LeavePGroupsOut, LeavePOut
from gpueval.model_selection.sampling import sample, sample_indices

__all__ = [
    "GroupKFold",
    "GroupShuffleSplit",
    "KFold",
    "LeaveOneGroupOut",
    "LeaveOneOut",
    "LeavePGroupsOut",
    "LeavePOut",
    "PredefinedSplit",
    "RepeatedKFold",
    "RepeatedStratifiedKFold",
    "ShuffleSplit",
    "StratifiedGroupKFold",
    "StratifiedKFold",
    "StratifiedShuffleSplit",
    "TimeSeriesSplit",
    "sample",
    "sample_indices",
    "train_test_split",
]
