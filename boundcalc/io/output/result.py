"""The base of every command's result, which gives it all the formats, an exit code and a notebook display.

A result is a frozen dataclass. Its public fields are its JSON. It describes a `Report`, from which the other
formats are written, and a drawable one also describes a `Chart`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from boundcalc.errors import require_choice
from boundcalc.io.output.records import as_json, fields_of
from boundcalc.io.output.report import Report
from boundcalc.io.output.text import WIDE, as_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from pandas import DataFrame

    from boundcalc.io.output.chart import Chart

SCHEMA_VERSION = 1

Format: TypeAlias = Literal["table", "json", "csv", "markdown", "latex"]


@dataclass(frozen=True, kw_only=True)
class Result(ABC):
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
        from boundcalc.io.output.records import as_frame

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


@dataclass(frozen=True, kw_only=True)
class DrawableResult(Result):
    @abstractmethod
    def _chart(self) -> "Chart": ...

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the figure of --plot in your Matplotlib style, and return its Axes.

        Args:
            ax: Where to draw. By default, on a new pyplot figure.
        """
        from boundcalc.io.output.figure import draw

        chart, own = self._chart(), ax is None
        if ax is None:
            from matplotlib import pyplot

            ax = pyplot.figure(layout="constrained").subplots()
        draw(chart, ax, legend_above=own)
        return ax
