"""Every classification, ranking and regression function of `sklearn.metrics`, and more, on any array library."""

from gpueval.compiling import never_compile
from gpueval.metrics.accuracy import (
    accuracy_score,
    balanced_accuracy_score,
    hamming_loss,
    weighted_accuracy_score,
    zero_one_loss,
)
from gpueval.metrics.agreement import class_likelihood_ratios, cohen_kappa_score, matthews_corrcoef
from gpueval.metrics.area_scores import (
    auc,
    average_precision_score,
    gini_score,
    group_auc_score,
    ks_score,
    roc_auc_score,
    tpr_at_fpr,
)
from gpueval.metrics.calibration import calibration_curve, expected_calibration_error
from gpueval.metrics.class_scores import (
    f1_score,
    fbeta_score,
    jaccard_score,
    npv_score,
    precision_recall_fscore_support,
    precision_score,
    recall_score,
    specificity_score,
)
from gpueval.metrics.correlation import concordance_corrcoef, pearson_corrcoef, spearman_corrcoef
from gpueval.metrics.curves import (
    confusion_matrix_at_thresholds,
    cost_curve,
    det_curve,
    gain_curve,
    gains_table,
    ks_curve,
    lift_curve,
    precision_recall_curve,
    roc_curve,
)
from gpueval.metrics.deviance import d2_tweedie_score, mean_gamma_deviance, mean_poisson_deviance, mean_tweedie_deviance
from gpueval.metrics.errors import (
    harmonic_squared_error,
    max_error,
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_squared_error,
    mean_squared_log_error,
    reverse_harmonic_squared_error,
    root_mean_squared_error,
    root_mean_squared_log_error,
    sum_squared_error,
)
from gpueval.metrics.explained import explained_variance_score, r2_score
from gpueval.metrics.heads import calibration_ratio, normalized_entropy
from gpueval.metrics.label_ranking import (
    coverage_error,
    dcg_score,
    label_ranking_average_precision_score,
    label_ranking_loss,
    ndcg_score,
)
from gpueval.metrics.margins import hinge_loss, top_k_accuracy_score
from gpueval.metrics.matrices import confusion_matrix, misclassification_cost, multilabel_confusion_matrix
from gpueval.metrics.probability import (
    brier_score_loss,
    d2_brier_score,
    d2_log_loss_score,
    log_loss,
    perplexity_score,
)
from gpueval.metrics.quantiles import (
    d2_absolute_error_score,
    d2_pinball_score,
    mean_pinball_loss,
    median_absolute_error,
)
from gpueval.metrics.retrieval import (
    hit_rate_at_k,
    mean_average_precision,
    mean_reciprocal_rank,
    ndcg_at_k,
    precision_at_k,
    recall_at_k,
)
from gpueval.metrics.text_report import classification_report
from gpueval.metrics.thresholds import best_threshold, metric_at_thresholds

__all__ = [
    "accuracy_score",
    "auc",
    "average_precision_score",
    "balanced_accuracy_score",
    "best_threshold",
    "brier_score_loss",
    "calibration_curve",
    "calibration_ratio",
    "class_likelihood_ratios",
    "classification_report",
    "cohen_kappa_score",
    "concordance_corrcoef",
    "confusion_matrix",
    "confusion_matrix_at_thresholds",
    "cost_curve",
    "coverage_error",
    "d2_absolute_error_score",
    "d2_brier_score",
    "d2_log_loss_score",
    "d2_pinball_score",
    "d2_tweedie_score",
    "dcg_score",
    "det_curve",
    "expected_calibration_error",
    "explained_variance_score",
    "f1_score",
    "fbeta_score",
    "gain_curve",
    "gains_table",
    "gini_score",
    "group_auc_score",
    "hamming_loss",
    "harmonic_squared_error",
    "hinge_loss",
    "hit_rate_at_k",
    "jaccard_score",
    "ks_curve",
    "ks_score",
    "label_ranking_average_precision_score",
    "label_ranking_loss",
    "lift_curve",
    "log_loss",
    "matthews_corrcoef",
    "max_error",
    "mean_absolute_error",
    "mean_absolute_percentage_error",
    "mean_average_precision",
    "mean_gamma_deviance",
    "mean_pinball_loss",
    "mean_poisson_deviance",
    "mean_reciprocal_rank",
    "mean_squared_error",
    "mean_squared_log_error",
    "mean_tweedie_deviance",
    "median_absolute_error",
    "metric_at_thresholds",
    "misclassification_cost",
    "multilabel_confusion_matrix",
    "ndcg_at_k",
    "ndcg_score",
    "normalized_entropy",
    "npv_score",
    "pearson_corrcoef",
    "perplexity_score",
    "precision_at_k",
    "precision_recall_curve",
    "precision_recall_fscore_support",
    "precision_score",
    "r2_score",
    "recall_at_k",
    "recall_score",
    "reverse_harmonic_squared_error",
    "roc_auc_score",
    "roc_curve",
    "root_mean_squared_error",
    "root_mean_squared_log_error",
    "spearman_corrcoef",
    "specificity_score",
    "sum_squared_error",
    "top_k_accuracy_score",
    "tpr_at_fpr",
    "weighted_accuracy_score",
    "zero_one_loss",
]
never_compile(*map(globals().get, __all__))
