"""Every metric, declared once. Streams, groups, intervals, scorers and the invariant tests all work from these rows."""

from typing import NamedTuple

from gpueval.metrics import (
    accuracy,
    agreement,
    area_scores,
    bounds,
    calibration,
    class_ratios,
    class_scores,
    deviance,
    errors,
    explained,
    label_ranking,
    margins,
    matrices,
    probability,
    quantiles,
)
from gpueval.metrics.calling import Formula


class Row(NamedTuple):
    function: Formula  # the public function, which also names the metric
    formula: Formula  # of (summaries, **options)
    reads: str  # what `y_pred` must be: "labels", "scores", "probabilities" or "values"
    tasks: tuple[str, ...]
    greater_is_better: bool | None  # None where neither is, or the result is not one number
    bound: Formula | None = None  # the error that `bins` can cause
    keeps_rows: bool = False  # does a stream have to keep every row, or every distinct value?


BINARY, MULTICLASS, MULTILABEL, REGRESSION = ("binary",), ("multiclass",), ("multilabel",), ("regression",)
ONE_LABEL = BINARY + MULTICLASS
ANY_LABELS = ONE_LABEL + MULTILABEL

ROWS = [
    Row(accuracy.accuracy_score, accuracy.accuracy, "labels", ANY_LABELS, True),
    Row(accuracy.zero_one_loss, accuracy.zero_one, "labels", ANY_LABELS, False),
    Row(accuracy.hamming_loss, accuracy.hamming, "labels", ANY_LABELS, False),
    Row(accuracy.balanced_accuracy_score, accuracy.balanced_accuracy, "labels", ONE_LABEL, True),
    Row(accuracy.weighted_accuracy_score, accuracy.weighted_accuracy, "labels", ONE_LABEL, True),
    Row(class_scores.precision_score, class_ratios.precision, "labels", ANY_LABELS, True),
    Row(class_scores.recall_score, class_ratios.recall, "labels", ANY_LABELS, True),
    Row(class_scores.specificity_score, class_ratios.specificity, "labels", ANY_LABELS, True),
    Row(class_scores.f1_score, class_ratios.f1, "labels", ANY_LABELS, True),
    Row(class_scores.fbeta_score, class_ratios.fbeta, "labels", ANY_LABELS, True),
    Row(class_scores.jaccard_score, class_ratios.jaccard, "labels", ANY_LABELS, True),
    Row(agreement.matthews_corrcoef, agreement.matthews, "labels", ONE_LABEL, True),
    Row(agreement.cohen_kappa_score, agreement.kappa, "labels", ONE_LABEL, True),
    Row(agreement.class_likelihood_ratios, agreement.likelihood_ratios, "labels", BINARY, None),
    Row(matrices.confusion_matrix, matrices.matrix, "labels", ANY_LABELS, None),
    Row(matrices.multilabel_confusion_matrix, matrices.per_class_matrices, "labels", ANY_LABELS, None),
    Row(matrices.misclassification_cost, matrices.cost, "labels", ONE_LABEL, False),
    Row(area_scores.roc_auc_score, area_scores.roc_auc, "scores", ANY_LABELS, True, bounds.roc_auc_bound),
    Row(area_scores.gini_score, area_scores.gini, "scores", ANY_LABELS, True, bounds.gini_bound),
    Row(
        area_scores.average_precision_score,
        area_scores.average_precision,
        "scores",
        ANY_LABELS,
        True,
        bounds.average_precision_bound,
    ),
    Row(area_scores.ks_score, area_scores.ks, "scores", BINARY, True, bounds.ks_bound),
    Row(area_scores.tpr_at_fpr, area_scores.tpr_within, "scores", BINARY, True, bounds.tpr_within_bound),
    Row(area_scores.group_auc_score, area_scores.group_auc, "scores", BINARY, True, keeps_rows=True),
    Row(margins.top_k_accuracy_score, margins.top_k, "scores", MULTICLASS, True),
    Row(margins.hinge_loss, margins.hinge, "scores", ONE_LABEL, False),
    Row(probability.log_loss, probability.cross_entropy, "probabilities", ANY_LABELS, False),
    Row(probability.perplexity_score, probability.perplexity, "probabilities", ONE_LABEL, False),
    Row(probability.brier_score_loss, probability.brier, "probabilities", ANY_LABELS, False),
    Row(probability.d2_log_loss_score, probability.d2_log_loss, "probabilities", ONE_LABEL, True),
    Row(probability.d2_brier_score, probability.d2_brier, "probabilities", ONE_LABEL, True),
    Row(probability.normalized_entropy, probability.entropy_ratio, "probabilities", BINARY, False),
    Row(probability.calibration_ratio, probability.rate_ratio, "probabilities", BINARY, None),
    Row(calibration.expected_calibration_error, calibration.calibration_error, "probabilities", BINARY, False),
    Row(
        label_ranking.label_ranking_average_precision_score, label_ranking.ranking_precision, "scores", MULTILABEL, True
    ),
    Row(label_ranking.label_ranking_loss, label_ranking.ranking_loss, "scores", MULTILABEL, False),
    Row(label_ranking.coverage_error, label_ranking.coverage, "scores", MULTILABEL, False),
    Row(label_ranking.dcg_score, label_ranking.dcg, "scores", MULTILABEL, True),
    Row(label_ranking.ndcg_score, label_ranking.ndcg, "scores", MULTILABEL, True),
    Row(errors.sum_squared_error, errors.sse, "values", REGRESSION, False),
    Row(errors.mean_squared_error, errors.mse, "values", REGRESSION, False),
    Row(errors.root_mean_squared_error, errors.rmse, "values", REGRESSION, False),
    Row(errors.mean_absolute_error, errors.mae, "values", REGRESSION, False),
    Row(errors.mean_absolute_percentage_error, errors.mape, "values", REGRESSION, False),
    Row(errors.mean_squared_log_error, errors.msle, "values", REGRESSION, False),
    Row(errors.root_mean_squared_log_error, errors.rmsle, "values", REGRESSION, False),
    Row(errors.max_error, errors.largest_error, "values", REGRESSION, False),
    Row(errors.harmonic_squared_error, errors.harmonic, "values", REGRESSION, False),
    Row(errors.reverse_harmonic_squared_error, errors.reverse_harmonic, "values", REGRESSION, False),
    Row(explained.r2_score, explained.r2, "values", REGRESSION, True),
    Row(explained.explained_variance_score, explained.explained_variance, "values", REGRESSION, True),
    Row(deviance.mean_tweedie_deviance, deviance.tweedie, "values", REGRESSION, False),
    Row(deviance.mean_poisson_deviance, deviance.poisson, "values", REGRESSION, False),
    Row(deviance.mean_gamma_deviance, deviance.gamma, "values", REGRESSION, False),
    Row(deviance.d2_tweedie_score, deviance.d2_tweedie, "values", REGRESSION, True, keeps_rows=True),
    Row(quantiles.mean_pinball_loss, quantiles.pinball, "values", REGRESSION, False),
    Row(quantiles.d2_pinball_score, quantiles.d2_pinball, "values", REGRESSION, True, keeps_rows=True),
    Row(quantiles.d2_absolute_error_score, quantiles.d2_absolute, "values", REGRESSION, True, keeps_rows=True),
    Row(quantiles.median_absolute_error, quantiles.median_error, "values", REGRESSION, False, keeps_rows=True),
]

TABLE = {row.function.__name__.removesuffix("_score"): row for row in ROWS}
