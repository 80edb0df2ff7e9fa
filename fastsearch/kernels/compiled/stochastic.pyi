from fastsearch.kernels.reference.stochastic import Examples as Examples
from fastsearch.kernels.reference.stochastic import Iterate as Iterate
from fastsearch.kernels.reference.stochastic import evaluate as evaluate
from fastsearch.kernels.reference.stochastic import gather as gather
from fastsearch.kernels.reference.stochastic import join_runs as join_runs
from fastsearch.kernels.reference.stochastic import pay_idle as pay_idle
from fastsearch.kernels.reference.stochastic import shuffle as shuffle
