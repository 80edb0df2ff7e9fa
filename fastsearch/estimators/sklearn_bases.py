"""scikit-learn's base classes, with a stub. They have no types of their own, and under a base of
unknown type a checker lets a dataclass take any argument."""

from sklearn.base import BaseEstimator as BaseEstimator
from sklearn.base import ClassifierMixin as ClassifierMixin
from sklearn.base import MultiOutputMixin as MultiOutputMixin
from sklearn.base import OutlierMixin as OutlierMixin
from sklearn.base import RegressorMixin as RegressorMixin
from sklearn.linear_model._base import SparseCoefMixin as SparseCoefMixin
