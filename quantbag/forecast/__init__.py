"""From market data to out-of-sample forecasts: features, labels, splits, fits and the models that
need no fit.
"""

from quantbag.forecast.dataset import Dataset, build_dataset
from quantbag.forecast.features.resolution import Feature, warm_up
from quantbag.forecast.fitting.jobs import Job, plan, refit, run_job
from quantbag.forecast.fitting.output import Fit
from quantbag.forecast.fitting.scoring import TUNING_FOLDS
from quantbag.forecast.fitting.shrinkage import plan_pilots, with_strengths
from quantbag.forecast.fitting.splits import Split, WalkForward
from quantbag.forecast.fitting.training import Training
from quantbag.forecast.labels.label_kinds import Target, label_kind, make_labels, units_named
from quantbag.forecast.labels.outcomes import Labels
from quantbag.forecast.labels.sample_weights import Weight
from quantbag.forecast.labels.targets import Label, TripleBarrier
from quantbag.forecast.labels.trading import signal_of
from quantbag.forecast.models.adapter import FittedModel
from quantbag.forecast.models.blend import Blend
from quantbag.forecast.models.combine import combine
from quantbag.forecast.models.description import Model
from quantbag.forecast.models.given import predict_unfitted
from quantbag.forecast.models.learners import MAX_MEMBERS, Learner, make_learner
from quantbag.forecast.models.unfitted import Forecasts, Formula
from quantbag.forecast.neutralising import Exposure, Neutraliser
from quantbag.forecast.prediction import Prediction, gather

__all__ = [
    "MAX_MEMBERS",
    "TUNING_FOLDS",
    "Blend",
    "Dataset",
    "Exposure",
    "Feature",
    "Fit",
    "FittedModel",
    "Forecasts",
    "Formula",
    "Job",
    "Label",
    "Labels",
    "Learner",
    "Model",
    "Neutraliser",
    "Prediction",
    "Split",
    "Target",
    "Training",
    "TripleBarrier",
    "WalkForward",
    "Weight",
    "build_dataset",
    "combine",
    "gather",
    "label_kind",
    "make_labels",
    "make_learner",
    "plan",
    "plan_pilots",
    "predict_unfitted",
    "refit",
    "run_job",
    "signal_of",
    "units_named",
    "warm_up",
    "with_strengths",
]
