"""Options that several commands share, and their meaning."""

import functools
import inspect
import math
import os
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import driftwise
from driftwise.core.extras import requiring

if TYPE_CHECKING:
    from driftwise.bases.families import Basis
    from driftwise.core.arrays import Floats
    from driftwise.logs.passes import Log as Rows

DiscountRate = Annotated[str, Option(help="Per unit of time, or with its own unit: 0.08/year.", metavar="RATE")]
BasisText = Annotated[
    str | None,
    Option("--basis", help="spline:SIZE, polynomial:DEGREE or fourier:DEGREE[:PERIOD].", show_default="chosen"),
]
Order = Annotated[
    int | None, Option(help="From 2 to 6. With --basis, gives the plain estimator.", show_default="chosen")
]
At = Annotated[list[str] | None, Option(help="A state, as X1,X2,... Repeat for more.", show_default="quantiles")]
Report = Annotated[Path | None, Option(help="Write an HTML report.")]
Save = Annotated[Path | None, Option(help="Save the result, for driftwise.load.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
#: A log up to this many times the size that is worth streaming is still read whole if it cannot be streamed.
_MAY_FIT = 10


def _reading(help: str) -> Any:
    return Option(help=help, rich_help_panel="Reading the file", show_default=False)


@dataclass(frozen=True)
class Log:
    """The arguments of `driftwise.read`."""

    file: Annotated[str, Argument(help="A CSV, Parquet or xlsx file, or a quoted glob.", metavar="FILE")]
    time: Annotated[list[str], _reading("The time column. Repeat for a date column and a time-of-day column.")]
    state: Annotated[list[str], _reading("A state column or formula. Repeat for more.")]
    reward: Annotated[str | None, _reading("The reward column or formula.")] = None
    lump: Annotated[str | None, _reading("A column or formula for what is paid at the row's own instant.")] = None
    time_unit: Annotated[str | None, _reading("From nanosecond to year, such as hour. Dates need it.")] = None
    reward_kind: Annotated[
        str, _reading("rate (per unit time; the default), held, sampled, or amount (until the next row).")
    ] = "rate"
    action: Annotated[list[str] | None, _reading("An action column. Repeat for more.")] = None
    episode: Annotated[str | None, _reading("The column of episode labels.")] = None
    terminal: Annotated[str | None, _reading("A column or formula that is true where an episode ends for good.")] = None
    end: Annotated[str | None, _reading("When observation stopped: a column, a formula, or one time for all.")] = None
    gap: Annotated[float | None, _reading("A longer step is a break in the recording; inf for none.")] = None
    time_format: Annotated[
        str | None, _reading("A strftime pattern; epoch-s, epoch-ms, epoch-us or epoch-ns; spreadsheet or number.")
    ] = None
    time_zone: Annotated[str | None, _reading("The zone of local times, such as Europe/Berlin.")] = None
    decimal: Annotated[str | None, _reading("The decimal mark, where the file leaves it open.")] = None
    sheet: Annotated[str | None, _reading("The sheet of a workbook.")] = None
    encoding: Annotated[str | None, _reading("The encoding, if not Unicode or Western European.")] = None
    header: Annotated[bool, _reading("Without one, the columns are column_1, column_2 and so on.")] = True

    def read(self) -> "driftwise.Trajectories":
        settings = asdict(self)
        return driftwise.read(settings.pop("file"), **settings)

    def open(self, stream: bool | None) -> "Rows":
        """Read the log, or scan it. By default, large files are scanned, unless they cannot be and may yet fit."""
        from driftwise.report.progress import progress_line
        from driftwise.tables.streaming.partitions import NotStreamableError
        from driftwise.tables.streaming.scan import bulk

        settings, size = asdict(self), bulk(self.file) if stream is None else math.inf if stream else 0
        if size > 1:
            data = driftwise.scan(settings.pop("file"), **settings)
            if size > _MAY_FIT:
                return data
            with suppress(NotStreamableError), progress_line("Reading") as show:
                len(data.running_on(None, show))
                return data
        return self.read()

    def protect(self, *outputs: Path | None) -> None:
        """Refuse to write over a file of the log, under any of its names, or to write two results to one file."""
        from driftwise.tables.sources.folders import find_files

        paths = [path.expanduser() for path in outputs if path is not None]
        taken = {_identity(path): path for path in find_files(self.file)} if paths else {}
        for path in paths:
            if _identity(path) in taken:
                raise ValueError(
                    f"the log and each output must be different files, but writing {path} would replace "
                    f"{taken[_identity(path)]}. Choose another name"
                )
            taken[_identity(path)] = path


def _identity(path: Path) -> Hashable:
    """The same for all the names of one file: links, and other letter cases where the system ignores case."""
    path = Path(os.path.realpath(path))
    with suppress(OSError):
        status = path.stat()
        if status.st_ino:  # Some network drives number no files.
            return status.st_dev, status.st_ino
    return path


def reads_log(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command, whose first parameter is a `Log`, all the options that make one."""
    shared = inspect.signature(Log).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        command(Log(**{name: options.pop(name) for name in shared}), **options)

    parameters = [parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY) for parameter in (*shared.values(), *own)]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


@contextmanager
def connected(scheduler: str | None) -> Iterator[Any]:
    """A Dask client, if there is a scheduler."""
    if scheduler is None:
        yield None
        return
    with requiring("dask", "--scheduler"):
        from distributed import Client
    with Client(scheduler) as client:
        yield client


def parse_basis(text: str | None) -> "Basis | None":
    """A basis from text such as spline:12."""
    if text is None:
        return None
    match text.lower().split(":"):
        case ["spline", size] if size.isdecimal():
            return driftwise.Spline(int(size))
        case ["polynomial", degree] if degree.isdecimal():
            return driftwise.Polynomial(int(degree))
        case ["fourier", degree, *periods] if degree.isdecimal() and len(periods) < 2:
            return driftwise.Fourier(int(degree), _numbers(periods[0], "--basis") if periods else 1.0)
    raise ValueError(f"--basis must be spline:SIZE, polynomial:DEGREE or fourier:DEGREE[:PERIOD]; got {text!r}")


def parse_points(texts: list[str], names: tuple[str, ...]) -> "Floats":
    """One state per --at. With a single state, one --at may list several."""
    from driftwise.core.arguments import points

    rows = [_numbers(text, "--at") for text in texts]
    if len(names) > 1 and any(len(row) != len(names) for row in rows):
        raise ValueError(f"each --at must give {len(names)} numbers, for {', '.join(names)}, separated by commas")
    return points([value for row in rows for value in row] if len(names) == 1 else rows, len(names), "--at")


def _numbers(text: str, option: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise ValueError(f"{option} must hold numbers, separated by commas; got {text!r}") from None
