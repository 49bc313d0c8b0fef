"""From a jobs file to its runs. Everything that can be checked without running a job is checked here."""

import glob
import hashlib
import inspect
import json
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from importlib.metadata import version
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import wayfix
from wayfix.errors import InputError, way_out, within_limit
from wayfix.io.maps import map_files
from wayfix.settings.batch import Entry, JobsFile
from wayfix.settings.file import Settings, flattened, resolve
from wayfix.settings.section import read_toml, validated
from wayfix.typedefs import FilePath

MAX_RUNS = 1_000_000
OUTCOME_FORMAT = 2
"""Runs that were recorded in another format are done again."""
JOBS = ("demo", "fuse", "landmarks", "localize", "map", "plan", "simulate", "solve", "survey", "track", "tune")
_PLACEHOLDER = re.compile(r"\{(folder|name|stem)\}")
_ENDINGS = re.compile(r"(?<=.)\.\w+(\.(gz|bz2|xz|zstd?|active))?$")


class Task(NamedTuple):
    """One run, with all that a worker needs."""

    run: str
    """Stands for the `labels`, so it is the same in a later batch with another map or settings file."""
    labels: dict[str, Any]
    job: str
    arguments: dict[str, Any]
    settings: dict[str, Any]
    fingerprint: str
    """Changes with the arguments, the settings, and the files that the arguments name."""
    map_stamp: str
    save: str


class Plan:
    """The runs of a jobs file. They are made one by one, and never all in memory."""

    def __init__(self, jobs: FilePath | Mapping[str, Any], changes: Mapping[str, Any], seed: int) -> None:
        self.source = "jobs" if isinstance(jobs, Mapping) else str(jobs)
        entries = validated(JobsFile, jobs if isinstance(jobs, Mapping) else read_toml(jobs), self.source).jobs
        folder = Path() if isinstance(jobs, Mapping) else Path(jobs).parent
        self._parts = []
        for number, entry in enumerate(entries, 1):
            with self._naming(number):
                self._parts.append(_Part(entry, folder.resolve(), changes, seed))
        self.count = sum(part.count for part in self._parts)
        self.saves = any(entry.save in ("files", "report") for entry in entries)
        within_limit(f"{self.source}: runs", self.count, MAX_RUNS)

    def __iter__(self) -> Iterator[Task]:
        for number, part in enumerate(self._parts, 1):
            with self._naming(number):
                yield from part

    @contextmanager
    def _naming(self, number: int) -> Iterator[None]:
        try:
            yield
        except InputError as fault:
            raise InputError(f"{self.source}, job {number}: {str(fault).removeprefix('settings: ')}") from None


class _Part:
    """One entry's runs: each of its inputs, by each combination of its grid, by each seed."""

    def __init__(self, entry: Entry, folder: Path, changes: Mapping[str, Any], seed: int) -> None:
        if entry.job not in JOBS:
            raise InputError(f"there is no job {entry.job}; {way_out(entry.job, JOBS)}")
        self._entry, self._folder, self._changes = entry, folder, {**changes, **flattened(entry.set)}
        self._arguments, self._grid, self._seeds = (
            dict(entry.model_extra or {}),
            flattened(entry.grid),
            entry.seeds or [seed],
        )
        for key, values in self._grid.items():
            if not isinstance(values, list) or not values:
                raise InputError(f"grid.{key} takes a list of values, such as [500, 2000]")
        if "seed" in (*self._arguments, *self._grid, *self._changes):
            raise InputError("give a job its seeds as a list, such as seeds = [0, 1, 2]")
        named = [*self._arguments, *(key for key in self._grid if "." not in key and key != "settings")]
        self._paths = _path_arguments(getattr(wayfix, entry.job), named)
        self._lead = next((name for name in self._paths if name in self._arguments), None)
        self._inputs = self._matches(self._arguments[self._lead]) if self._lead else [""]
        self.count = len(self._inputs) * math.prod(map(len, self._grid.values())) * len(self._seeds)
        self._settings = lru_cache(maxsize=256)(self._resolved)
        self._map_stamp = lru_cache(maxsize=256)(_map_stamp)
        self._version = version("wayfix"), OUTCOME_FORMAT

    def __iter__(self) -> Iterator[Task]:
        entry = self._entry
        for source in self._inputs:
            for values in product(*self._grid.values()):
                varied = dict(zip(self._grid, values, strict=True))
                given = {"settings": entry.settings, **self._arguments, **varied}
                arguments = {
                    name: self._filled(name, value, source) for name, value in given.items() if "." not in name
                }
                changes = {key: value for key, value in varied.items() if "." in key}
                settings = self._settings(arguments.pop("settings"), json.dumps(changes, default=str))
                files = stamp(arguments[name] for name in self._paths)
                map_stamp = self._map_stamp(arguments["map"]) if "map" in self._paths else ""
                for seed in self._seeds:
                    labels = {"job": entry.name or entry.job, "input": _printable(source), "seed": seed} | varied
                    seeded = settings | {"seed": seed}
                    whole = _digest([self._version, entry.job, arguments, seeded, files, map_stamp, entry.save])
                    run = "r" + _digest([source, labels])[:15]
                    yield Task(run, labels, entry.job, arguments, seeded, whole, map_stamp, entry.save)

    def _matches(self, patterns: object) -> list[str]:
        found: list[str] = []
        for pattern in patterns if isinstance(patterns, list) else [patterns]:
            pattern = _path_text(self._lead, pattern)
            literal = pattern and (self._folder / pattern).exists()
            matches = [pattern] if literal else sorted(glob.glob(pattern, root_dir=self._folder, recursive=True))  # noqa: PTH207
            if not matches:
                raise InputError(f"{self._lead} = {pattern!r} matches nothing; paths start from {self._folder}")
            found += [Path(match).as_posix() for match in matches]
        if not found:
            raise InputError(f"{self._lead} lists nothing")
        return list(dict.fromkeys(found))

    def _filled(self, name: str, value: Any, source: str) -> Any:
        """A path made absolute, with its placeholders filled in from the run's input."""
        if name == self._lead:
            return str(self._folder / source)
        if value is None or name not in (*self._paths, "settings"):
            return value
        typed, lead = _path_text(name, value), Path(source)
        parts = {"folder": str(lead.parent), "name": lead.name, "stem": _ENDINGS.sub("", lead.name)}
        path = self._folder / _PLACEHOLDER.sub(lambda found: parts[found[1]], typed)
        if name == "reference" and typed.startswith("/") and not path.suffix and not path.exists():
            return typed  # a topic of the bag
        # A file that belongs to one input fails that input's runs alone.
        if not _PLACEHOLDER.search(typed) and not path.exists():
            raise InputError(f"{name} = {typed!r} does not exist; paths start from {self._folder}")
        return str(path)

    def _resolved(self, file: str | None, changes: str) -> dict[str, Any]:
        settings: Settings = resolve(resolve(file, self._changes), json.loads(changes))
        return settings.model_dump(mode="json", exclude_unset=True)


def stamp(paths: Any) -> str:
    """A digest that changes when any of these files does, or any file in those that are folders."""
    facts: list[object] = []
    for path in map(Path, paths):
        try:
            for file in sorted(path.iterdir()) if path.is_dir() else [path]:
                status = file.stat()
                facts.append((file.name, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
        except OSError as fault:  # the run will say so
            facts.append(fault.errno)
    return _digest(facts)


def _map_stamp(path: str) -> str:
    return stamp(map_files(path) if Path(path).exists() else [path])


def _path_arguments(job: Callable[..., Any], named: list[str]) -> list[str]:
    """Those of the `named` arguments that take a path, in the job's order. The rest must be the job's too."""
    parameters = inspect.signature(job).parameters
    known = [name for name in parameters if name not in ("settings", "seed", "threads")]
    for name in named:
        if name not in known:
            hint = way_out(name, [*known, *Entry.model_fields])
            raise InputError(
                f"{job.__name__} has no argument {name}; {hint} (settings go under set or grid, as SECTION.KEY)"
            )
    for name in known:
        if parameters[name].default is inspect.Parameter.empty and name not in named:
            raise InputError(f"{job.__name__} needs {name}")
    return [name for name in known if name in named and re.search("Path", str(parameters[name].annotation))]


def _path_text(name: str | None, value: object) -> str:
    if not isinstance(value, str | os.PathLike) or "\0" in str(value):
        raise InputError(f"{name} takes a path in quotes, not {value!r:.60}; to try several, list them under grid")
    return os.path.expanduser(value)  # noqa: PTH111


def _printable(name: str) -> str:
    return os.fsencode(name).decode(errors="replace")


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()
