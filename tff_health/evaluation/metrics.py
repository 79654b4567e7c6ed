"""Scores of one set of predictions. A score that is undefined there is NaN."""

import numpy as np

HEADLINE = ("accuracy", "weighted_f1", "macro_f1", "macro_auc", "kappa", "sensitivity", "specificity")
Scores = dict[str, np.ndarray]


def confusion(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Rows are true classes, and columns predicted ones."""
    classes = probabilities.shape[1]
    return np.bincount(cells(labels, probabilities), minlength=classes**2).reshape(classes, classes)


def cells(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Each patient's place in the flattened confusion matrix."""
    return labels.astype(np.int64) * probabilities.shape[1] + probabilities.argmax(1)


def class_scores(counts: np.ndarray) -> Scores:
    """Takes any stack of confusion matrices, since the bootstrap scores a thousand at once."""
    hits, actual, predicted = np.einsum("...ii->...i", counts), counts.sum(-1), counts.sum(-2)
    others = actual.sum(-1, keepdims=True) - actual
    return {
        "recall": ratio(hits, actual),
        "specificity": ratio(others - predicted + hits, others),
        "f1": ratio(2 * hits, actual + predicted),
    }


def confusion_scores(counts: np.ndarray) -> Scores:
    per_class, actual, total = class_scores(counts), counts.sum(-1), counts.sum((-1, -2))
    accuracy = ratio(np.einsum("...ii->...", counts), total)
    by_chance = ratio((actual * counts.sum(-2)).sum(-1), total**2)
    return {
        "accuracy": accuracy,
        "weighted_f1": ratio(np.nansum(per_class["f1"] * actual, -1), total),
        "macro_f1": mean(per_class["f1"], -1),
        "kappa": ratio(accuracy - by_chance, 1 - by_chance),
        "sensitivity": mean(per_class["recall"], -1),
        "specificity": mean(per_class["specificity"], -1),
    }


def class_aucs(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Each class against the rest."""
    from sklearn.metrics import roc_auc_score

    members = [labels == index for index in range(probabilities.shape[1])]
    return np.array(
        [
            roc_auc_score(m, p) if 0 < m.sum() < len(m) else np.nan
            for m, p in zip(members, probabilities.T, strict=True)
        ]
    )


def histogram_auc(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """From counts by rising score along the last axis. Patients in one bin count as ties."""
    outscored = negatives.cumsum(-1) - negatives / 2
    return ratio((positives * outscored).sum(-1), positives.sum(-1) * negatives.sum(-1))


def validation_scores(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    if not len(labels):
        return {}
    scores = confusion_scores(confusion(labels, probabilities))
    loss = -np.log(probabilities[np.arange(len(labels)), labels].clip(1e-12)).mean()
    return {
        "accuracy": float(scores["accuracy"]),
        "weighted_f1": float(scores["weighted_f1"]),
        "loss": float(loss),
    }


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return top / np.where(bottom > 0, bottom, np.nan)


def mean(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """Over the values that are defined."""
    return ratio(np.nansum(values, axis), (~np.isnan(values)).sum(axis))
