"""Moved to language/values.py. This file goes when its last importer has followed."""

from boundcalc.language.values import value, whole_number

__all__ = ["value", "whole_number"]
