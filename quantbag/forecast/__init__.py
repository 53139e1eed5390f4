"""From prices to out-of-sample forecasts: features, labels, purged folds, curves and the walk forward."""

from quantbag.forecast.collect import Fitting
from quantbag.forecast.combine import combine
from quantbag.forecast.dataset import Dataset, build_dataset
from quantbag.forecast.features import Feature, warm_up
from quantbag.forecast.fitted import Arrays
from quantbag.forecast.folds import PurgedSplit, Schedule
from quantbag.forecast.jobs import MODEL, Job, plan, run_job
from quantbag.forecast.labels import PROBABILITY_TARGETS, Labels, Target, make_labels
from quantbag.forecast.models import MAX_MEMBERS, Learner, Model, make_learner
from quantbag.forecast.scoring import TUNING_FOLDS

__all__ = [
    "MAX_MEMBERS",
    "MODEL",
    "PROBABILITY_TARGETS",
    "TUNING_FOLDS",
    "Arrays",
    "Dataset",
    "Feature",
    "Fitting",
    "Job",
    "Labels",
    "Learner",
    "Model",
    "PurgedSplit",
    "Schedule",
    "Target",
    "build_dataset",
    "combine",
    "make_labels",
    "make_learner",
    "plan",
    "run_job",
    "warm_up",
]
