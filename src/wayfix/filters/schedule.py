"""Timed readings of several sensors, put in one order; and what a filter makes of them."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from wayfix.errors import InputError
from wayfix.filters.beliefs import Gaussian
from wayfix.filters.checks import check_fit
from wayfix.filters.kalman.loops import STEP, StreamRecord
from wayfix.filters.tables import ModelTables, side_by_side
from wayfix.geometry.space import Space
from wayfix.models.model import Motion, Sensor
from wayfix.numerics.arrays import as_numbers
from wayfix.typedefs import Array


@dataclass(frozen=True, eq=False)
class Readings:
    """One sensor's readings: `values` (count, m), or (series, count, m) for many series. NaN marks a missing one.

    >>> kf = make_filter(Motion(matrix=1, noise=0), Gaussian(0, 1))
    >>> kf.run(Readings(Sensor(matrix=1, noise=1), [2.0, np.nan, 4.0])).mean.ravel()
    array([1., 1., 2.])
    """

    sensor: Sensor
    values: ArrayLike
    t: ArrayLike | None = None
    """Times in seconds, in any order; 0, 1, 2 and so on if not given."""
    _: KW_ONLY
    given: ArrayLike | None = None
    """A row for each reading, for the sensor function's extra argument: (count, k), or (series, count, k)."""
    noise: ArrayLike | None = None
    """A covariance for each reading, (count, m, m), or its diagonal, (count, m), in place of the sensor's own."""
    rank: ArrayLike | None = None
    """Orders readings that share a time. Without it they go in the order given."""


@dataclass(frozen=True, eq=False)
class Controls:
    """Controls (count, k), or (series, count, k). Each holds from its time to the next; before the first, zeros do.

    `t` is in seconds; 0, 1, 2 and so on if not given.

    >>> kf = make_filter(Motion(matrix=1, control_matrix=1, noise=0), Gaussian(0, 1))
    >>> kf.run(Controls([2.0, 3.0], t=[0, 1]), at=[2]).mean.ravel()
    array([0., 2., 5.])
    """

    values: ArrayLike
    t: ArrayLike | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """A row for each control, reading and asked time, in time order. With many series, that axis comes first.

    `t` is (rows,) in seconds, `mean` (rows, n) and `covariance` (rows, n, n), in the state's own units.

    >>> motion = motions.constant_velocity(0.1, dimensions=1)
    >>> run = make_filter(motion, Gaussian([0, 2], 1)).run(at=[0, 1, 2])
    >>> run["x"], run.covariance.shape
    (array([0., 2., 4.]), (3, 2, 2))
    """

    space: Space
    t: Array
    mean: Array
    covariance: Array
    innovation: Array
    """Reading less expected reading, as wide as the widest sensor; NaN where there is none."""
    nis: Array
    """Normalized innovation squared; NaN in rows with no reading."""
    log_likelihoods: Array
    """Of each reading, given those before it."""
    weight: Array
    """1 for an honest reading, less for a softened outlier, and 0 for a rejected one."""
    rows: list[Array]
    """For each Readings or Controls that was passed, and then for the asked times, the row of each entry."""

    def __getitem__(self, name: str) -> Array:
        """The mean of one component; of a rotation, its quaternions."""
        return self.mean[..., self.space.index(name)]

    def __repr__(self) -> str:
        return f"Estimates({len(self.t)} rows of {self.space})"

    @property
    def log_likelihood(self) -> Any:
        """Of all readings; one number for each series."""
        return self.log_likelihoods.sum(-1)

    @property
    def degrees(self) -> Array:
        """The degrees of freedom of each NIS."""
        return sum(np.isfinite(np.moveaxis(self.innovation, -1, 0)), np.zeros(self.nis.shape, np.int16))

    def nees(self, truth: ArrayLike) -> Array:
        """Normalized estimation error squared, against a true state for each row."""
        error = self.space.local(self.mean, truth)[..., None]
        return (error.swapaxes(-1, -2) @ np.linalg.pinv(self.covariance, hermitian=True) @ error)[..., 0, 0]


@dataclass(frozen=True)
class Stream:
    """Checked arrays: values (series, count, size) and given (series, count, k). One series may serve all."""

    sensor: Sensor | None
    tables: ModelTables | None
    values: Array
    given: Array


class Schedule:
    """The steps of a run. Stream 0 holds the controls, after a row of zeros; the last holds the asked times."""

    def __init__(
        self, motion: Motion, sources: tuple[Readings | Controls, ...], at: ArrayLike | None, since: float | None
    ) -> None:
        if not all(isinstance(source, Readings | Controls) for source in sources):
            raise InputError("run takes Readings(sensor, values, t) and Controls(values, t)")
        if sum(isinstance(source, Controls) for source in sources) != motion.takes_given:
            raise InputError(f"{motion.name} takes {'one set of' if motion.takes_given else 'no'} Controls")
        sizes = [
            getattr(source.sensor, "size", None) if isinstance(source, Readings) else motion.controls
            for source in sources
        ]
        shapes = [np.shape(source.values) for source in sources]
        self.many = any(
            len(shape) == 3 and not _is_columns(shape, size) for shape, size in zip(shapes, sizes, strict=True)
        )
        nothing = np.zeros((1, 1, 0))
        self.streams = [Stream(None, None, nothing, nothing)]
        numbers, times = [], []
        for source in sources:
            if isinstance(source, Controls):
                values = _block(source.values, motion.controls, "the controls", missing=False)
                self.streams[0] = Stream(None, None, np.insert(values, 0, 0.0, axis=1), nothing)
            else:
                self.streams.append(_stream(source, motion.space))
                values = self.streams[-1].values
            numbers.append(0 if isinstance(source, Controls) else len(self.streams) - 1)
            times.append(_times(source.t, values.shape[1]))
        numbers.append(len(self.streams))
        times.append(as_numbers([] if at is None else at, "at").ravel())
        self.streams.append(Stream(None, None, nothing, nothing))
        counts = {len(stream.values) for stream in self.streams} - {1}
        if len(counts) > 1:
            raise InputError(f"readings and controls differ in their number of series: {sorted(counts)}")
        self.series = max(counts, default=1)
        self._order(numbers, times, [getattr(source, "rank", None) for source in (*sources, None)], since)
        self.space, (self.motion, self.steps["version"]) = motion.space, self.for_motion(motion)
        self.records = np.concatenate([self._record(stream) for stream in self.streams])
        self.records["model"][0] = self.motion.address

    def for_motion(self, motion: Motion) -> tuple[ModelTables, Array]:
        """A motion's values, and each step's version of them."""
        if motion.controls not in (None, self.streams[0].values.shape[2]):
            raise InputError(
                f"the control matrix takes {motion.controls} numbers, not {self.streams[0].values.shape[2]}"
            )
        moving, each = self.steps["dt"] > 0, np.zeros(len(self.steps), np.int32)
        count, parts = int(np.count_nonzero(moving)), list(motion.at(1.0))
        stacked = [part is not None and part.ndim == 3 and len(part) > 1 for part in parts]
        for i in np.flatnonzero(stacked).tolist():
            if len(stack := cast(Array, parts[i])) not in (count, len(moving)):
                raise InputError(
                    f"{motion.name} has {len(stack)} values for a log of {len(moving)} rows, between which time moves "
                    f"on {count} times; give one for each row or for each of those steps"
                )
            parts[i] = stack[moving] if len(stack) > count else stack
        lengths, versions = self.steps["dt"][moving], np.arange(count)
        if motion.varies and count:
            if not any(stacked):
                lengths, versions = np.unique(lengths, return_inverse=True)
            for i, name in enumerate(("noise", "matrix", "control_matrix")):
                if callable(function := getattr(motion, name)):
                    parts[i] = np.array([motion.checked(name, function(dt)) for dt in lengths.tolist()])
        if motion.varies or any(stacked):
            each[moving] = versions
        tables, (noise, matrix, control) = ModelTables(motion), parts
        tables.load(motion, cast(Array, noise), side_by_side(matrix, control), per_second=motion.noise is None)
        return tables, each

    def starts(self, start: Gaussian) -> tuple[Array, Array]:
        """A mean and a covariance for each series."""
        start, size, n = start.on(self.space), len(self.space), self.space.tangent_size
        try:
            means = np.broadcast_to(start.mean, (self.series, size))
            return means.copy(), np.broadcast_to(start.covariance, (self.series, n, n)).copy()
        except ValueError:
            raise InputError(f"the start must be given once, or for each of {self.series} series") from None

    def blank_results(self) -> list[Array]:
        """Room for means, covariances, innovations and scores, each (series, step, ...)."""
        n = self.space.tangent_size
        widest = max(stream.sensor.space.tangent_size if stream.sensor else 0 for stream in self.streams)
        return [np.empty((self.series, len(self.t), *shape)) for shape in [(len(self.space),), (n, n), (widest,), (3,)]]

    def estimates(self, results: list[Array]) -> Estimates:
        mean, covariance, innovation, scores = (result if self.many else result[0] for result in results)
        nis, log_likelihoods, weight = np.moveaxis(scores, -1, 0)
        return Estimates(self.space, self.t, mean, covariance, innovation, nis, log_likelihoods, weight, self.rows)

    def _order(
        self, numbers: list[int], times: list[Array], ranks: list[ArrayLike | None], since: float | None
    ) -> None:
        counts = [len(t) for t in times]
        self.t = np.concatenate(times)
        stream = np.repeat(np.array(numbers, np.int32), counts)
        row = np.concatenate([np.arange(count, dtype=np.int32) for count in counts])
        places = np.arange(len(row))
        order: Array | None
        if any(rank is not None for rank in ranks):
            keys = [np.full(n, np.inf) if r is None else _times(r, n) for r, n in zip(ranks, counts, strict=True)]
            order = np.argsort(np.concatenate(keys), kind="stable")
            order = order[np.argsort(self.t[order], kind="stable")]
        else:
            order = np.argsort(self.t, kind="stable") if (self.t[1:] < self.t[:-1]).any() else None
        if order is not None:
            self.t, stream, row = self.t[order], stream[order], row[order]
            places[order] = places.copy()
        self.rows = np.split(places, np.cumsum(counts)[:-1])
        self.steps = np.zeros(len(row), STEP)
        self.steps["stream"], self.steps["row"] = stream, row
        self.steps["dt"] = np.diff(self.t, prepend=self.t[:1] if since is None else since)
        if len(row) and not self.steps["dt"][0] >= 0:
            raise InputError(f"the log begins at {self.t[0]:g} s, before the start's time of {since:g} s")
        if 0 in numbers:
            latest = np.maximum.accumulate(np.where(stream == 0, np.arange(len(row)), -1))[:-1]
            self.steps["control"][1:] = np.where(latest < 0, 0, row[latest] + 1)

    @staticmethod
    def _record(stream: Stream) -> Array:
        values, given = stream.values, stream.given
        return StreamRecord.allocate(
            model=stream.tables.address if stream.tables is not None else 0,
            values=values.ctypes.data,
            size=values.shape[2],
            series_bytes=values[0].nbytes if len(values) > 1 else 0,
            given=given.ctypes.data,
            givens=given.shape[2],
            given_series_bytes=given[0].nbytes if len(given) > 1 else 0,
        )


def _stream(readings: Readings, space: Space) -> Stream:
    sensor = readings.sensor
    check_fit(sensor, space, readings.given)
    values = _block(readings.values, sensor.size, f"the readings of {sensor.name}", missing=True)
    values, count = sensor.space.checked(values, f"a reading of {sensor.name}"), values.shape[1]
    given = np.zeros((1, count, 0)) if readings.given is None else _block(readings.given, None, "given", missing=False)
    if len(given) not in (1, len(values)):
        raise InputError(f"{sensor.name}: `given` must come once, or for each of the {len(values)} series")
    noise = sensor.noise
    if readings.noise is not None and count:
        noise = as_numbers(readings.noise, "the readings' noise")
        noise = sensor.checked("noise", noise if noise.ndim == 3 else _diagonals(noise))
    stacks = [len(part) for part in (noise, sensor.matrix) if part is not None and part.ndim == 3]
    if any(length != count for length in (given.shape[1], *stacks)):
        raise InputError(f"{sensor.name}: `given`, `noise` and `matrix` need a row for each of the {count} readings")
    tables = ModelTables(sensor)
    tables.load(sensor, noise, sensor.matrix)
    return Stream(sensor, tables, values, given)


def _diagonals(variances: Array) -> Array:
    variances = variances.reshape(len(variances), -1, 1)
    return variances * np.eye(variances.shape[1])


def _block(values: ArrayLike, size: int | None, name: str, *, missing: bool) -> Array:
    block = as_numbers(values, name, missing=missing)
    if block.ndim == 1:
        block = block.reshape(len(block), 1 if len(block) else size or 1)
    if _is_columns(block.shape, size):
        block = block[..., 0]
    if block.ndim > 3 or block.shape[-1] != (size or block.shape[-1]):
        raise InputError(f"{name} must have shape (count, {size or 'k'}), not {np.shape(values)}")
    return block if block.ndim == 3 else block[None]


def _is_columns(shape: tuple[int, ...], size: int | None) -> bool:
    """Whether values are a list of column vectors, as FilterPy's users keep them."""
    return size != 1 and shape[1:] == (size, 1)


def _times(t: ArrayLike | None, count: int) -> Array:
    times = np.arange(count, dtype=float) if t is None else as_numbers(t, "t")
    if times.shape != (count,):
        raise InputError(f"t must hold a time for each of the {count} rows, not have shape {times.shape}")
    return times
