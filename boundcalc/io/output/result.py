"""The base of every command's result, which gives it all the formats, an exit code and a notebook display.

A result is a frozen dataclass. It describes a `Report` of lines and tables, from which text, CSV, Markdown
and LaTeX are written, and a drawable one also describes a `Chart`.

Its public fields are its JSON, from which `to_frame` makes a table in turn. The JSON is written here because
the json module cannot write a number with all its digits and its true exponent. A number whose exponent is
too large for most parsers becomes null, beside a key NAME_log10.
"""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, cast, get_args

from boundcalc.errors import require_choice
from boundcalc.io.output.numbers import DOUBLE_DIGITS, Interval, as_ball, exact_mpf, is_number, written
from boundcalc.io.output.report import WIDE, Report, as_text
from boundcalc.numerics.reals import bits_for, precision
from boundcalc.numerics.sums import SPARE_DIGITS

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

    from boundcalc.io.output.chart import Chart

SCHEMA_VERSION = 1

Format: TypeAlias = Literal["table", "json", "csv", "markdown", "latex"]
JsonObject: TypeAlias = Mapping[str, Any]

_LISTS = ("rows", "claims", "cases")
"""JSON keys that hold one observation an item."""
_MAPPINGS = {
    "methods": "method",
    "statements": "statement",
    "expressions": "name",
    "also_k": "also_k",
    "least_memory": "learner",
}
"""JSON keys that hold one observation a key, with the column that takes those keys."""
_ABOUT_THE_RUN = ("schema_version", "problem", "warnings")
_WIDEST_EXPONENT = 10**15
"""The largest decimal exponent that is written as such. Python's Decimal, for one, stops near 10^18."""


class Record:
    """The base of a frozen dataclass that is a result or a part of one, if it has eq=False and repr=False.

    It has the methods that `dataclass` would otherwise compile for each class, which delays every command.
    """

    def _compared(self) -> list[Any]:
        fields = dataclasses.fields(cast(Any, self))
        return [getattr(self, field.name) for field in fields if field.compare]

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._compared() == other._compared()

    def __hash__(self) -> int:
        return hash(tuple(self._compared()))

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={value!r}" for name, value in fields_of(self).items())
        return f"{type(self).__name__}({shown})"


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(Record, ABC):
    """The answer of a command, in every format."""

    warnings: tuple[str, ...] = ()
    _ignored: Mapping[str, str] = field(default_factory=dict, repr=False, compare=False)
    """The flags that could not change this result, each with the reason. The command line notes those typed.

    The keys of a problem file get no such note, since one file serves several commands.
    """

    @abstractmethod
    def _report(self) -> Report: ...

    def _report_for(self, format: Format) -> Report:
        """The report for CSV, Markdown or LaTeX. A result may give these other columns than the table."""
        return self._report()

    def _data(self) -> dict[str, Any]:
        """The JSON object, apart from its version."""
        return fields_of(self)

    def render(self, format: Format = "table", *, width: int = WIDE, encoding: str = "utf-8") -> str:
        """The text that the command prints.

        Args:
            format: "table", "json", "csv", "markdown" or "latex".
            width: The characters in a line of a table.
            encoding: A table spells out the symbols that this cannot carry.
        """
        if format == "json":
            data = {"schema_version": SCHEMA_VERSION, "problem": None, **self._data()}
            return as_json(data, getattr(self, "digits", None)) + "\n"
        if format == "table":
            return as_text(self._report(), width, encoding)
        require_choice("format", format, get_args(Format))
        from boundcalc.io.output.documents import as_csv, as_markdown
        from boundcalc.io.output.latex import as_latex

        return {"csv": as_csv, "markdown": as_markdown, "latex": as_latex}[format](self._report_for(format))

    def to_dict(self, number: Callable[[str], Any] = float) -> dict[str, Any]:
        """The JSON of the result, as dicts and lists.

        Args:
            number: Reads each number that has a point or an exponent. `decimal.Decimal` keeps every
                digit, and values below 1e-308, which a float rounds to 0.
        """
        import json

        data: dict[str, Any] = json.loads(self.render("json"), parse_float=number)
        return data

    def to_frame(self, number: Callable[[str], Any] = float) -> "DataFrame":
        """A tidy pandas DataFrame: one observation a row, with the JSON keys as columns.

        A risk has a row for each method and source; a sweep, those rows at each value.

        Args:
            number: As in `to_dict`.
        """
        return as_frame(self.to_dict(number))

    def exit_code(self) -> int:
        """The command's exit code: 0, or 1 if a claim fails, or 3 if one is undecided."""
        return 0

    def __bool__(self) -> bool:
        """Whether the exit code is 0, so that `assert result` fails when the command would."""
        return self.exit_code() == 0

    def __str__(self) -> str:
        return self.render().rstrip("\n")

    def _repr_html_(self) -> str:
        from boundcalc.io.output.documents import as_html

        report = self._report()
        return as_html(replace(report, footer=[*report.footer, *self.warnings]))

    def _repr_mimebundle_(self, **_wanted: Any) -> dict[str, str]:
        # IPython would pass over an inherited _repr_pretty_, for the __repr__ that each dataclass has.
        return {"text/plain": str(self)}


class DrawableResult(Result):
    """A result that also has a figure."""

    @abstractmethod
    def _chart(self) -> "Chart": ...

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the figure of --plot in your Matplotlib style, and return its Axes.

        Args:
            ax: Where to draw. By default, on a new pyplot figure.
        """
        from boundcalc.io.output.chart import draw

        chart, own = self._chart(), ax is None
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.figure(layout="constrained").subplots()
        draw(chart, ax, legend_above=own)
        return ax


def fields_of(record: Any) -> dict[str, Any]:
    """The public fields of a dataclass, after its entries if it is also a mapping."""
    names = [field.name for field in dataclasses.fields(record) if not field.name.startswith("_")]
    entries = dict(record) if isinstance(record, Mapping) else {}
    return entries | {name: getattr(record, name) for name in names}


def as_json(value: Any, digits: int | None, indent: str = "") -> str:
    """Any part of a result as JSON. Each number that is no float is written to `digits` digits."""
    import json  # a table does not wait for it

    if isinstance(value, Interval):
        if any(_logarithm(end, digits) for end in value):
            return "null"
        shown = (digits or DOUBLE_DIGITS) + SPARE_DIGITS
        return f"[{written(value.low, shown, 'down')}, {written(value.high, shown, 'up')}]"
    if dataclasses.is_dataclass(value):
        value = fields_of(value)
    inner = indent + "  "
    if isinstance(value, Mapping):
        members = [f"{inner}{json.dumps(key)}: {text}" for key, text in _members(value, digits, inner)]
        return "{\n" + ",\n".join(members) + f"\n{indent}}}" if members else "{}"
    if isinstance(value, list | tuple):
        items = [inner + as_json(item, digits, inner) for item in value]
        return "[\n" + ",\n".join(items) + f"\n{indent}]" if items else "[]"
    if isinstance(value, float):  # always a double, even beside numbers with more digits
        return written(value) if math.isfinite(value) else "null"
    if is_number(value):
        return "null" if _logarithm(value, digits) else written(value, digits)
    return json.dumps(value)


def _members(mapping: Mapping[str, Any], digits: int | None, indent: str) -> Iterator[tuple[str, str]]:
    """Each key with the JSON of its value, followed by KEY_log10 where a number is too wide to be written."""
    for key, value in mapping.items():
        if logarithm := _logarithm(value, digits):
            yield key, "null"
            yield f"{key}_log10", logarithm
            continue
        yield key, as_json(value, digits, indent)
        if isinstance(value, list | tuple) and not isinstance(value, Interval):
            logarithms = [_logarithm(item, digits) for item in value]
            if any(logarithms):
                yield f"{key}_log10", f"[{', '.join(text or 'null' for text in logarithms)}]"


def _logarithm(value: Any, digits: int | None) -> str | None:
    """log10 of a number whose exponent few parsers can hold, with enough digits to recover the number."""
    if not hasattr(value, "_mpf_") or abs(value.exp) < _WIDEST_EXPONENT:  # `exp` is the binary exponent.
        return None
    shown = len(str(abs(value.exp))) + (digits or DOUBLE_DIGITS)
    with precision(bits_for(shown + 2 * SPARE_DIGITS)):
        logarithm = abs(as_ball(value)).log_base(10).mid()
        return written(exact_mpf(logarithm), shown) if abs(logarithm) > _WIDEST_EXPONENT else None


def as_frame(data: JsonObject) -> "DataFrame":
    """A result's JSON as a DataFrame. What holds for the whole run, such as the problem, goes to `attrs`."""
    try:
        from pandas import DataFrame
    except ImportError as error:
        raise ImportError("to_frame() needs pandas: pip install pandas") from error

    answer = {key: value for key, value in data.items() if key not in _ABOUT_THE_RUN}
    frame = DataFrame(list(_nested_rows(answer, "rule")) or [_columns(answer)])
    frame.attrs = {k: v for k, v in data.items() if k in _ABOUT_THE_RUN or not isinstance(v, list | Mapping)}
    return frame


def _parts(record: JsonObject, risk_column: str) -> Iterator[tuple[str, JsonObject, Any]]:
    """Each observation inside `record`: the key that holds it, the cell that names it, and its content.

    In a record with none of the keys above and no risk of its own, each member that has a `risk` is one,
    named in `risk_column`: the sources of a method, or the rules of a plan.
    """
    collections = [key for key in record if (key in _LISTS or key in _MAPPINGS) and record[key]]
    for key in collections:
        if isinstance(record[key], list):
            yield from ((key, {}, item) for item in record[key])
        else:
            yield from ((key, {_MAPPINGS.get(key, key): name}, item) for name, item in record[key].items())
    for key, member in record.items():
        if not collections and "risk" not in record and isinstance(member, Mapping) and "risk" in member:
            yield key, {risk_column: key}, member


def _nested_rows(record: JsonObject, risk_column: str) -> Iterator[dict[str, Any]]:
    """The rows of every observation inside `record`, each with the cell that names it."""
    for _, name, content in _parts(record, risk_column):
        for item in content if isinstance(content, list) else [content]:
            if item is not None:
                yield from ({**name, **row} for row in _rows(item))


def _rows(item: Any) -> list[dict[str, Any]]:
    """The row of one observation; or, if it holds further ones, their rows with its own cells in each."""
    if not isinstance(item, Mapping):
        return [{"value": item}]
    nested = {key for key, *_ in _parts(item, "source")}
    # Beside other observations, null stands for one that does not apply.
    own = _columns({k: v for k, v in item.items() if k not in nested and not (nested and v is None)})
    return [{**own, **row} for row in _nested_rows(item, "source")] or [own]


def _columns(record: JsonObject, prefix: str = "") -> dict[str, Any]:
    """A record as one flat row, with keys such as `accuracy.mean`. A table inside it is left out."""
    columns: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, Mapping):
            columns |= _columns(value, f"{prefix}{key}.")
        elif not (isinstance(value, list) and any(isinstance(item, Mapping) for item in value)):
            columns[prefix + key] = value
    return columns
