from fastsearch.kernels.reference.stochastic import Iterate as Iterate
from fastsearch.kernels.reference.stochastic import evaluate as evaluate
from fastsearch.kernels.reference.stochastic import gather as gather
from fastsearch.kernels.reference.stochastic import shuffle as shuffle
