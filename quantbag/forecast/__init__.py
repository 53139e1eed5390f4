"""From market data to out-of-sample forecasts: features, labels, splits, fits and the models that need no fit."""

from quantbag.forecast.blend import Blend
from quantbag.forecast.combinatorial import CombinatorialSplit
from quantbag.forecast.combine import combine
from quantbag.forecast.dataset import Dataset, build_dataset
from quantbag.forecast.features import Feature, warm_up
from quantbag.forecast.fit import Fit
from quantbag.forecast.fitted import FittedModel
from quantbag.forecast.given import predict_unfitted
from quantbag.forecast.jobs import Job, plan, refit, run_job
from quantbag.forecast.labels import Labels, make_labels
from quantbag.forecast.learners import MAX_MEMBERS, Learner, make_learner
from quantbag.forecast.models import Model
from quantbag.forecast.prediction import Prediction, gather
from quantbag.forecast.scoring import TUNING_FOLDS
from quantbag.forecast.splits import PurgedSplit, Split, WalkForward
from quantbag.forecast.strengths import plan_pilots, with_strengths
from quantbag.forecast.targets import Label, Target, TripleBarrier
from quantbag.forecast.trading import signal_of
from quantbag.forecast.training import Training
from quantbag.forecast.unfitted import Forecasts, Formula
from quantbag.forecast.weights import Weight

__all__ = [
    "MAX_MEMBERS",
    "TUNING_FOLDS",
    "Blend",
    "CombinatorialSplit",
    "Dataset",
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
    "Prediction",
    "PurgedSplit",
    "Split",
    "Target",
    "Training",
    "TripleBarrier",
    "WalkForward",
    "Weight",
    "build_dataset",
    "combine",
    "gather",
    "make_labels",
    "make_learner",
    "plan",
    "plan_pilots",
    "predict_unfitted",
    "refit",
    "run_job",
    "signal_of",
    "warm_up",
    "with_strengths",
]
