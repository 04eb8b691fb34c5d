"""The limits on input. Its headings and docstrings make the tables of docs/limits.md."""

# Problems
SAMPLES = 10**30
"""samples in one task"""
DIMENSION = 10**60
"""a finite dimension, a memory, or the repeats of an entry in a list"""
TASKS = 64
"""tasks in one problem, counting every visit under `--cycle`"""
EXPRESSION_LENGTH = 2000
"""characters in one expression"""
NESTING = 40
"""depth of brackets, signs and powers in an expression"""
MAGNITUDE = 10_000
"""the decimal exponent of a number, with either sign"""
EXPONENT = 1000
"""the exponent α of `powerlaw` or `logpower`, with either sign"""
LONG_REPEATS = 100
"""entries of one list that each repeat more than 1000 times"""
LISTED = 2_000_000
"""coordinates of a family or list that must be ranked or listed one by one"""
IRREGULAR = 200_000
"""entries at the start of a formula in i that are not yet smooth and monotone"""
EMPIRICAL_THRESHOLD = 200
"""m in `--reg empirical:m`, and n for an exact risk under that Σ if the tasks differ in n"""
SEARCHED_GAMMAS = 65_536
"""coordinates of a family at which the best Σ is searched for, if the tasks differ in w*"""
SWEEP_POINTS = 100_000
"""points in one sweep"""
FURTHER_CURVES = 6
"""values of `--also-k`"""

# Accuracy
DIGITS = 1000
"""`--digits`"""
SECONDS = 120
"""seconds for one estimated sum under `--digits`"""
CERTIFIED_SECONDS = 3600
"""seconds for one certified sum"""

# Files
FILE_BYTES = 2**30
"""bytes in one data file, after unpacking"""
FILE_ENTRIES = 50_000_000
"""entries in one data file"""
COMMON_DENOMINATOR = 100_000
"""digits of the common denominator of the fractions in one file"""
PROBLEM_FILE_BYTES = 2**22
"""bytes in one TOML problem file"""
CERTIFICATE_BYTES = 2**27
"""bytes in one certificate"""

# Statements and proofs
STATEMENT_TASKS = 8
"""tasks that a statement is about (`--tasks`)"""
PROOF_SUMS = 40
"""different sums in a statement that is to be decided"""
PROOF_TERMS = 200
"""terms of one side at one coordinate, once multiplied out, for an explicit constant"""
PROOF_SECTORS = 20_000
"""cases in the proof of an explicit constant"""
PROOF_BOXES = 1_000_000
"""boxes in one case of that proof"""

# Formulas and rates
FORMULA_DIGITS = 4000
"""digits of one whole number in a formula"""
FORMULA_COORDINATES = 2000
"""coordinates that a formula lists one by one"""
FORMULA_SYMBOLIC_COORDINATES = 100
"""the same, if the problem has a symbol other than σ²"""
FORMULA_DEGREE = 50
"""the power of a symbol, or of i, in an option of `formula`"""
FORMULA_CASES = 24
"""cases in one formula, for the possible orders of its entries or of the ends of its lists"""
FORMULA_STEPS = 12_000
"""steps in building one formula; a coordinate takes about 2, or 30 and more if it has symbols"""
FORMULA_SIZE = 30_000
"""symbols and operations in one formula"""
DERIVED_ENTRIES = 500
"""entries of a list, a file or `reverse:m` in a derived rate; with more, the rate is fitted"""
RATE_SYMBOLS = 3
"""symbols in the exponents of a rate"""
RATE_CELLS = 2000
"""cases of a rate with symbols, before those with the same order are joined"""

# The Gaussian design
HEAD_STEPS = 1000
"""steps in the search for a head set of Theorems 18 and 19"""
GAUSSIAN_MATRIX = 2048
"""dimensions of matrices that do not commute; with more, no formula is given"""

# Simulation
RUNS = 10**8
"""`--runs`"""
SEED = 10**30
"""`--seed`"""
JOBS = 256
"""`--jobs`"""
PLAN_RUNS = 2048
"""runs of a simulated plan, unless `--runs` says otherwise"""
PLAN_OPERATIONS = 10**13
"""estimated arithmetic operations in the first 16 runs of a plan, unless `--runs` is given"""

# Real labels
TARGET_COLUMNS = 1000
"""classes, or columns of numbers, in `--targets`"""
HEAD_MATRIX = 8192
"""the lesser of the number of columns and the number of training rows of all the tasks"""
HEAD_RUNS = 128
"""runs of a plan, unless `--runs` says otherwise"""
HEAD_OPERATIONS = 2 * 10**12
"""estimated arithmetic operations in such a plan; it makes fewer runs to fit, but at least 5"""

# Trained networks
TRAINING_RUNS = 1000
"""`--runs`"""
EPOCHS = 10_000
"""`--epochs`"""
COEFFICIENT = 10**12
"""`--coefficient`"""
CURVATURE_SAMPLES = 5000
"""`--samples`; each takes 4 bytes for every weight of the network"""
