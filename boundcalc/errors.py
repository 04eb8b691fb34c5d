"""The two ways in which boundcalc declines to answer."""


class BoundcalcError(Exception):
    """Base of every refusal. The message names the cause and the way out."""


class InputError(BoundcalcError, ValueError):
    """The input is malformed, contradictory or past a limit (exit code 2)."""


class AccuracyError(BoundcalcError, ArithmeticError):
    """The input is sound, but the asked accuracy is out of reach (exit code 3)."""
