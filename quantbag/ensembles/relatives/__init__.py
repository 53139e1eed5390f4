"""The rarer relatives of bagging, a file each. docs/models.md describes them."""

from quantbag.ensembles.relatives.arcing import ArcingClassifier
from quantbag.ensembles.relatives.convex import ConvexClassifier, ConvexRegressor
from quantbag.ensembles.relatives.double import DoubleBaggingClassifier, DoubleBaggingRegressor
from quantbag.ensembles.relatives.embeddings import EmbeddingClassifier, EmbeddingRegressor
from quantbag.ensembles.relatives.flipping import FlippingClassifier
from quantbag.ensembles.relatives.functional import FunctionalClassifier
from quantbag.ensembles.relatives.jackknife import jackknife_standard_error
from quantbag.ensembles.relatives.mars import MarsRegressor
from quantbag.ensembles.relatives.random_splits import RandomSplitClassifier, RandomSplitRegressor
from quantbag.ensembles.relatives.subsets import ForwardSelectionRegressor
from quantbag.ensembles.relatives.survival import SurvivalTreesRegressor
from quantbag.ensembles.relatives.three_learners import ThreeLearnerClassifier

__all__ = [
    "ArcingClassifier",
    "ConvexClassifier",
    "ConvexRegressor",
    "DoubleBaggingClassifier",
    "DoubleBaggingRegressor",
    "EmbeddingClassifier",
    "EmbeddingRegressor",
    "FlippingClassifier",
    "ForwardSelectionRegressor",
    "FunctionalClassifier",
    "MarsRegressor",
    "RandomSplitClassifier",
    "RandomSplitRegressor",
    "SurvivalTreesRegressor",
    "ThreeLearnerClassifier",
    "jackknife_standard_error",
]
