"""Every limit on input, in one place. docs/limits.md is checked against this file."""

SAMPLES = 10**30
"""n and n2"""
DIMENSION = 10**60
"""a finite d, k, or a repeat count"""
TASKS = 64
"""tasks in one problem"""
STATEMENT_TASKS = 8
"""tasks that a statement is about, by `--tasks`"""
DIGITS = 1000
"""`--digits`"""
EXPRESSION_LENGTH = 2000
"""characters in one expression"""
NESTING = 40
"""depth of brackets, signs and powers in an expression"""
MAGNITUDE = 10_000
"""decimal exponent of a number, either way"""
EXPONENT = 1000
"""α of a power law or log-power, either way"""
LONG_REPEATS = 100
"""repeats of over 1000 entries in one list"""
LISTED = 2_000_000
"""coordinates of a family or list that are ranked or listed one by one"""
IRREGULAR = 200_000
"""leading terms of a formula that may be irregular (not smooth or not monotone)"""
EMPIRICAL_THRESHOLD = 200
"""m in `--reg empirical:m`"""
FILE_BYTES = 2**30
"""bytes in one file, after unpacking"""
FILE_ENTRIES = 50_000_000
"""entries in one file"""
SWEEP_POINTS = 100_000
"""points in one sweep"""
SECONDS = 120
"""seconds for one estimated sum at high precision"""
CERTIFIED_SECONDS = 3600
"""seconds for one certified sum"""
COMMON_DENOMINATOR = 100_000
"""digits of the common denominator of the fractions in one file"""
PROBLEM_FILE_BYTES = 2**22
"""bytes in one TOML problem file"""
FORMULA_DIGITS = 4000
"""digits of one whole number in a formula"""
HEAD_STEPS = 1000
"""steps in the search for a head set of Theorems 18 and 19"""
GAUSSIAN_MATRIX = 2048
"""dimensions of matrices that do not commute, for a Gaussian formula; beyond it none is given"""
TARGET_COLUMNS = 1000
"""classes, or columns of numbers, in `--targets`"""
HEAD_MATRIX = 8192
"""with `--targets`, the lesser of the columns and the training rows of all the tasks"""
HEAD_RUNS = 128
"""runs of a plan with `--targets`, unless `--runs` says otherwise"""
HEAD_OPERATIONS = 2 * 10**12
"""arithmetic operations, by estimate, past which such a plan makes fewer runs, but at least 5"""
RUNS = 10**8
"""`--runs`"""
PLAN_RUNS = 2048
"""runs of a simulated plan, unless `--runs` says otherwise"""
PLAN_OPERATIONS = 10**13
"""arithmetic operations, by estimate, in the first 16 runs of a plan without `--runs`"""
SEED = 10**30
"""`--seed`"""
JOBS = 256
"""`--jobs`"""
FORMULA_COORDINATES = 2000
"""coordinates that a formula lists one by one"""
FORMULA_SYMBOLIC_COORDINATES = 100
"""the same, if the problem has a symbol other than σ²"""
FORMULA_DEGREE = 50
"""power of a symbol, or of i, in an option of `formula`"""
FORMULA_CASES = 24
"""orders of the entries, or of the ends of lists, that one formula tells apart"""
FORMULA_STEPS = 12_000
"""steps in building one formula; a coordinate of fractions takes about 2, one with symbols 30 or more"""
FORMULA_SIZE = 30_000
"""symbols and operations in one formula"""
DERIVED_ENTRIES = 500
"""entries of a list, a file or reverse:m in a derived rate; with more, the rate is fitted"""
RATE_SYMBOLS = 3
"""symbols in the exponents of a rate"""
RATE_CELLS = 2000
"""cases that a rate with symbols tells apart, before those with one order are joined"""
FURTHER_CURVES = 6
"""values of `--also-k`"""
TRAINING_RUNS = 1000
"""`--runs` of `train`"""
EPOCHS = 10_000
"""`--epochs`"""
COEFFICIENT = 10**12
"""`--coefficient`"""
CURVATURE_SAMPLES = 5000
"""`--samples`; each takes 4 bytes for every weight of the network"""
PROOF_SUMS = 40
"""distinct sums in a statement that is to be decided"""
PROOF_TERMS = 200
"""terms of one side at one coordinate, multiplied out by `prove`"""
PROOF_SECTORS = 20_000
"""cases that `prove` tells apart in one statement"""
PROOF_BOXES = 1_000_000
"""boxes in one case of a proof"""
CERTIFICATE_BYTES = 2**27
"""bytes in one certificate"""
SEARCHED_GAMMAS = 65_536
"""coordinates of a family at which the best Σ is searched for under `--w2`"""
