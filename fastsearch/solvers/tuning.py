"""The thresholds by which `plan` chooses a route. None of them changes an answer.

Those that say "from memory" or name Ctrl-C are limits. The others come from counting the routes'
operations and from profiles of the races' workloads on two AVX2 cores, unless they say otherwise.
`python -m benchmarks.thresholds` checks them against fits: it times each at a quarter and at four
times its value, on the fits whose route that changes.
"""

# Least squares on a working set.
GRAM_COLUMNS = 4096  # From memory: a Gram matrix of this order is 128 MiB in float64.
FEW_COLUMNS = 100  # Admitted at once. With no more than these, packing them saves nothing.
RIDGE_FOR_SWEEPS = 100  # A support's total l2, above which sweeps need no Newton steps.
DUAL_ROWS = 1200  # With more, factoring a system of the rows costs more than the sweeps it saves.
GROUP_ROWS = 2500  # From Ctrl-C, for that system under groups, where X is twice as large.
MULTIPLIER_SWEEPS = 14  # As long as the few steps on that system take.
SWEPT_PULL = 3  # Up to this multiple of their thresholds, groups' pulls are first left to sweeps.
GROUPS_PER_ROW = 2  # Only a ridge lets more be in use, and then sweeps are quick.
MOST_GROUPS = 2500  # From Ctrl-C, for the system of their multipliers.
LARGEST_GROUP_STEP = 2000  # From Ctrl-C: columns in a Newton step on a Gram matrix under groups.
CHEAP_SUPPORT = 1200  # Up to this, the sweeps for one more digit take as long as a pass's share.
SMALL_LASSO_ENTRIES = 1 << 21  # Up to these, the engine's calls are a tenth of a fit's time.
COLUMNS_PER_NEAR = 5  # If more than one sparse column in so many may enter, the others are short.
WHOLE_GRAM = 1 << 26  # Products, which take as long as the rounds that choose among the columns.
COLUMNS_PER_PASS = 55  # A float32 Gram matrix costs one pass over X for every so many columns.
LASSO_ROWS_PER_COLUMN = 150  # In a sample, with which each round gains a digit.
SWEPT_COLUMNS = 800  # From these on, a Gram matrix costs the 30 sweeps of an easy solve.
FEW_LINES = 64  # With no more rows or columns, exact digits cost less than the calls around them.
TRIAL_SHARE = 0.4  # Sweeps that are costed at this share of a Gram matrix were timed as its equal.
MOST_SWEEPS = 600  # Of all the columns, for one solve.
ALPHAS_PER_FACTOR = 5  # On a path, keeping a factor current for so many costs as much as a new one.
ROUGH_LASSO_COLUMNS = 48  # From these on, a float32 Gram matrix saves more than a pass costs.
SMALL_ENTRIES = 1 << 17  # Of X, below which float32 and sparse sweeps save nothing.
COLUMNS_PER_TARGET = 100  # With more, a shared Gram matrix costs more than the passes it saves.
GRAM_ENTRIES_PER_CODE = 0.5  # Up to here, counting the pairs of codes takes most of a Gram's time.
PRODUCTS_PER_FACTOR_GRAM = 400  # What the sweeps of a fit took on tables of 7 to 9 real factors.

# Paths.
WINDOW = 16  # Alphas for each pass over X. With 8, a pass is still bound by memory.
COLUMNS_PER_VECTOR = 40  # From memory: a window's vectors of rows stay under a tenth of a tall X.
WINDOW_ENTRIES = 1 << 20  # From memory: these vectors are always allowed so many entries.
THREADED_COLUMNS = 200  # With fewer, a fold's time is the interpreter's, and threads contend.
THREADED_ROWS = 800  # The same for proximal Newton steps. At 500, threads gained or lost a fifth.

# Proximal Newton steps.
LARGEST_PROXIMAL_GRAM = 3000  # Beyond this, factoring holds up Ctrl-C.
SWEEPS_PER_GRAM = 25  # A Gram matrix may cost as much as this many sweeps,
SWEEPS_PER_KEPT_GRAM = 200  # or this many on a path, where it serves several alphas.
LIGHT_ENTRIES = 1 << 16  # A path on a sparse X with fewer gains nothing from a working set.
STEPS_PER_HESSIAN = 3  # Where each step is a pass over the rows, and so is a Hessian.
STEP_NANOSECONDS = 1e5  # The interpreter's share of a step, from a profile.
RENEWAL_STEPS = {False: 3, True: 8}  # Its share of a new Gram matrix; with groups. Timed on paths.
PART_ROWS = 128  # With fewer for each thread, a compiled step's columns are too short to stream.
SHARED_LOSS_ROWS = 4000  # Their loss takes several times as long as a turn at the interpreter.
CHEAP_NANOSECONDS = 1e6  # One that costs less is always formed.

# Newton steps.
LARGEST_SYSTEM = 4096  # Unknowns, beyond which factoring would hold up Ctrl-C.
LARGEST_SENT = 1024  # Unknowns, up to which sending a Hessian beats a round for each product.
PRODUCTS_PER_SOLVE = 8  # What conjugate gradient needs at the least, for one score a row,
PRODUCTS_PER_ROUGH_SOLVE = 3  # and with several, whose products come from a sample.
COLUMNS_PER_PRODUCT = 4  # Of Cox's Hessian, which take as long as one product with it.
ROWS_PER_COLUMN = 16  # In the first sampled Hessian. Its relative error is about 1 / sqrt(that).
SKETCH_STRIDE = 13  # A prime, which data with a period is unlikely to share.
SKETCH_ROWS = 20  # For each unknown. With fewer, a fit would mostly fit their noise.
SMALL_GRAM = 1 << 22  # Multiply-adds, below which approximating a Hessian saves nothing.
LARGE_FIT = 1 << 18  # Rows times unknowns, below which neither a sketch nor threads save anything.

# The compiled loop for L2 logistic regression. Timings on the sweep's kinds of columns set the
# limit for shortcuts and that for folds; the costs are counted.
SMALL_LOGISTIC_BYTES = 1 << 25  # From memory: the compiled loop's copy of X.
SHORTCUT_ENTRIES = 1 << 21  # Dense ones, beyond which a sketch or the factors beat that loop.
THREADED_LOGISTIC_ENTRIES = 50_000  # From these on, its folds gain from separate threads.
LOGISTIC_PART = 1 << 17  # A thread's share of a pass has at least these,
PART_COEFFICIENT = 4  # and these more for each coefficient.
SPARSE_ENTRY = 4  # Dense entries that take as long as a stored one,
LOGISTIC_ROW = 16  # and as a row's loss.
CLASSES_PER_PASS = 5  # Each so many take as long again as reading X does.
SMALL_LOGISTIC_FACTORS = 1 << 22  # From memory: entries of the classes' Cholesky factors.

# Linear support vector machines.
LARGEST_HINGE_SYSTEM = 1500  # Unknowns, up to which a Cholesky factor beats conjugate gradient.
ROWS_FORM_SHARE = 0.8  # A band with fewer rows than this share of the columns is factored by rows,
MOST_BAND_ROWS = 600  # if they are no more than this,
MOST_COPIED = 1 << 22  # and (from memory) hold no more entries than this.
ROWS_PER_COPIED = 16  # From memory: one dense row in so many may be copied,
BAND_ENTRIES = 1 << 20  # or a band of these entries,
ROWS_PER_SPLIT = 4  # or one row in so many, where all the classes are in one problem.
# Of a sparse X, from Ctrl-C: one compiled step then takes a fraction of a second. Of a dense
# one, from memory: its padded copy is small.
COMPILED_HINGE_ENTRIES = {True: 1 << 23, False: 1 << 20}
COMPILED_HINGE_COLUMNS = 1000  # From Ctrl-C, for a factorisation.
FEW_HINGE_COLUMNS = 64  # Up to these, its steps cost less than the Python around any sweeps.
SAMPLE_ROWS_PER_COLUMN = 60  # A sample of these rows for each column,
SAMPLE_ROWS = 1000  # and these more, brings Newton's method within a few steps of the end,
LEAST_STRIDE = 5  # which pays if X has this many times as many.
MOST_LANES = 16  # Machines that share a sweep: as float32 they fill one cache line.
SHARED_MACHINES = 1 << 18  # Entries of X in all, below which the time is Python's.
# The rest were fitted to the times of both routes on the sweep of defaults' kinds of columns.
COMPILED_HINGE_STEPS = 4  # On tall X.
SWEEPS_OVERRUN = 10  # Sweeps that take this many times their estimate have met raw columns.
NEWTON_STEPS = {True: 8, False: 30}  # With the squared hinge, and with the hinge.
HINGE_STEP_NANOSECONDS = 2e5  # The interpreter's share of a Newton step.
PRODUCTS_PER_STEP = 25  # Of conjugate gradient, where the Hessian is too large to factor.
LEAST_PASSES = 10  # Coordinate ascent takes these many passes over X,
PASSES_PER_STIFFNESS = {True: 1, False: 4}  # and on a tall X these more for each unit of 2 C |x|^2.
SEPARABLE_ROWS = 3  # For each column. Up to this, few rows stay in play, and X is not tall.

# Ridge regression and least squares.
LARGEST_RIDGE_SYSTEM = 8192  # From memory: a Gram matrix of this order is 512 MiB.
SMALL_RIDGE_SYSTEM = 1024  # Unknowns whose Gram matrix is cheap to hold or to send, whatever X is.
FEWEST_CG_STEPS = 6  # A factorisation that costs fewer steps of conjugate gradient is taken.
CG_OVERRUN = 5  # Otherwise conjugate gradient may cost this many factorisations.
MAPPED_ASPECT = 80  # From memory: a step's eight Gram matrices stay a tenth of a memory-mapped X.
SMALL_RIDGE_ENTRIES = 1 << 18  # Up to these, a third pass over X costs less than Python,
SMALL_RIDGE_PRODUCTS = 1 << 24  # and up to these, so does doing without float32.
ROUGH_GRAM_ORDER = 32  # From the costs: half a Gram matrix then outweighs one more pass.
ROUGH_GRAM_ASPECT = 1.3  # A squarer X is seldom conditioned well enough for float32.
# These six come from counting conjugate gradient's steps on the sweep's words and indicators.
PLAIN_CG_STEPS = 80  # They cost about as much as finding factors and their preconditioner.
JACOBI_ASPECT = 1.5  # With so many rows for each column, every column is scaled by its length.
ROWS_PER_SCALED = 10  # With fewer, only the longest are, one for so many rows.
COLUMNS_PER_HEAVY = 12  # With no penalty, one column in so many is damped,
MOST_HEAVY = 800  # up to these,
HEAVY_RATIO = 3  # if their lengths differ by this factor.
PLAIN_CG_ENTRIES = 1 << 20  # With more, those steps would cost more than looking for factors first.
COMPILED_CG_ENTRIES = 1 << 26  # From Ctrl-C.
PART_ENTRIES = 1 << 16  # A thread's share of a compiled pass repays its start from these on,
ENTRIES_PER_SUM = 4  # if it has so many for each of its sums.
