# The public names. Editors read this file, and `__init__.py` imports each from it on first use.

from . import plot as plot
from .estimators.certify import certify as certify
from .estimators.kernel_svm.cv import SVCCV as SVCCV
from .estimators.kernel_svm.machines import SVC as SVC
from .estimators.kernel_svm.machines import SVR as SVR
from .estimators.kernel_svm.nu import NuSVC as NuSVC
from .estimators.kernel_svm.nu import NuSVR as NuSVR
from .estimators.kernel_svm.nu import OneClassSVM as OneClassSVM
from .estimators.lasso.cv import ElasticNetCV as ElasticNetCV
from .estimators.lasso.cv import LassoCV as LassoCV
from .estimators.lasso.elastic_net import ElasticNet as ElasticNet
from .estimators.lasso.elastic_net import Lasso as Lasso
from .estimators.lasso.path import enet_path as enet_path
from .estimators.lasso.path import lasso_path as lasso_path
from .estimators.linear_svm.classifier import LinearSVC as LinearSVC
from .estimators.logistic.cv import LogisticRegressionCV as LogisticRegressionCV
from .estimators.logistic.regression import LogisticRegression as LogisticRegression
from .estimators.ridge.regression import LinearRegression as LinearRegression
from .estimators.ridge.regression import Ridge as Ridge
from .estimators.sgd.models import SGDClassifier as SGDClassifier
from .estimators.sgd.models import SGDRegressor as SGDRegressor
from .estimators.sgd.one_class import SGDOneClassSVM as SGDOneClassSVM
from .estimators.sgd.perceptron import Perceptron as Perceptron
from .io.models import load as load
from .io.models import save as save
from .optimize import ConstrainedProblem as ConstrainedProblem
from .optimize import check_kkt as check_kkt
from .optimize import conjugate_gradient as conjugate_gradient
from .optimize import minimize as minimize
from .optimize import minimize_stochastic as minimize_stochastic
from .optimize import newton_root as newton_root
from .problems.certificate import Certificate as Certificate
from .problems.penalty import soft_threshold as soft_threshold
from .problems.schedule import InverseTime as InverseTime
from .problems.user_loss import Loss as Loss

__version__: str
from .estimators.ridge.classifier import RidgeClassifier as RidgeClassifier
from .estimators.ridge.cv import RidgeClassifierCV as RidgeClassifierCV
from .estimators.ridge.cv import RidgeCV as RidgeCV
from .estimators.robust.quantile import QuantileRegressor as QuantileRegressor
from .optimize import solve_qp as solve_qp
