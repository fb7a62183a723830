"""Sampling, splitting and cross-validation beside the data. One seed gives the same rows everywhere."""

from gpueval.compiling import never_compile
from gpueval.model_selection.comparison import compare_estimators
from gpueval.model_selection.fixed import PredefinedSplit, TimeSeriesSplit
from gpueval.model_selection.group_kfold import GroupKFold, StratifiedGroupKFold
from gpueval.model_selection.holdout import GroupShuffleSplit, ShuffleSplit, StratifiedShuffleSplit, train_test_split
from gpueval.model_selection.kfold import KFold, RepeatedKFold, RepeatedStratifiedKFold, StratifiedKFold
from gpueval.model_selection.leave_out import LeaveOneGroupOut, LeaveOneOut, LeavePGroupsOut, LeavePOut
from gpueval.model_selection.prediction import cross_val_predict
from gpueval.model_selection.sampling import sample, sample_indices
from gpueval.model_selection.validation import cross_val_score, cross_validate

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
    "compare_estimators",
    "cross_val_predict",
    "cross_val_score",
    "cross_validate",
    "sample",
    "sample_indices",
    "train_test_split",
]
never_compile(*map(globals().get, __all__))
