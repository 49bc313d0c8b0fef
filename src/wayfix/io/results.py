"""The one result writer: all of a result's files appear, or none, and nothing of the user's is overwritten."""

import fnmatch
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import orjson

from wayfix.errors import InputError, reading

FORMAT_VERSION = 1
MANIFEST = ".wayfix.json"
"""Holds the format version, and a digest of each file that wayfix wrote in its folder."""
LASTING = ("map.*", "bag/*", "truth.tum")
"""Maps and simulated logs, which are there for later runs to read."""


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write tables that may hold NumPy values. NaN becomes null."""
    options = orjson.OPT_INDENT_2 | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | orjson.OPT_APPEND_NEWLINE
    path.write_bytes(orjson.dumps(_legible(content), option=options))


def _legible(value: object) -> Any:
    """With "?" for what a file's name holds that is not Unicode."""
    if isinstance(value, Mapping):
        return {key: _legible(one) for key, one in value.items()}
    if isinstance(value, list):
        return list(map(_legible, value))
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


def check_writable(folder: Path, names: Iterable[str]) -> None:
    """Refuse a folder that cannot be written, or in which one of `names` is not as wayfix left it."""
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(f"{nearest}: this is a file; --out takes a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"{nearest}: no permission to write here; choose another --out")
    ours = _manifest(folder)
    for name in names:
        target = folder / name
        if os.path.lexists(target) and not _untouched(target, ours.get(name)):
            cause = "it has changed since wayfix wrote it" if name in ours else "wayfix did not write it"
            raise InputError(f"{target}: not overwritten, as {cause}; move it or choose another --out")


def publish(folder: Path, write: Callable[[Path], None], inputs: Iterable[Path] = ()) -> None:
    """Have `write` fill a scratch folder, then move its files into `folder`.

    An earlier result's other files go, so that none passes for this one's. Inputs, `LASTING` files and those that
    have changed since wayfix wrote them stay.
    """
    check_writable(folder, ())
    with reading(folder):
        folder.mkdir(parents=True, exist_ok=True)
        scratch = tempfile.TemporaryDirectory(prefix=".wayfix-", dir=folder)
    with scratch:
        stage = Path(scratch.name)
        try:
            write(stage)
        except OSError as fault:  # it names no file, or one of the scratch folder
            cause = fault.strerror or fault
            raise OSError(f"{folder}: cannot write the results ({cause}); earlier ones are as they were") from fault
        digests = {path.relative_to(stage).as_posix(): _digest(path) for path in stage.rglob("*") if path.is_file()}
        changed = [name for name, digest in digests.items() if not _untouched(folder / name, digest)]
        sources = [path.resolve() for path in inputs]
        for name in changed:
            target = folder / name
            if target.exists() and target.resolve() in sources:
                raise InputError(f"{target}: not overwritten, as it is an input of this run; choose another --out")
        check_writable(folder, changed)
        ours = _manifest(folder)
        stale = [
            name
            for name in ours.keys() - digests.keys() - {name for kind in LASTING for name in fnmatch.filter(ours, kind)}
            if _untouched(folder / name, ours[name])
            and _inside(folder, name)
            and (folder / name).resolve() not in sources
        ]
        # Whole before the first move, so that a full disk cannot stop the moves halfway.
        write_json(stage / MANIFEST, {"format_version": FORMAT_VERSION, "files": ours | digests})
        for name in changed:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
        _move_all([(stage / name, folder / name) for name in [*changed, MANIFEST]])
        for name in stale:
            (folder / name).unlink()


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    try:
        for source, target in moves:
            source.replace(target)
    except KeyboardInterrupt:  # finish first: half of one result beside half of another is worse than either
        _move_all([(source, target) for source, target in moves if source.exists()])
        raise


def _inside(folder: Path, name: str) -> bool:
    return (folder / name).resolve().is_relative_to(folder.resolve())


def _manifest(folder: Path) -> dict[str, str]:
    path = folder / MANIFEST
    if not path.exists():
        return {}
    with reading(f"{path}: damaged (choose another --out)", ValueError, KeyError, TypeError):
        return dict(orjson.loads(path.read_bytes())["files"])


def _untouched(path: Path, digest: str | None) -> bool:
    return path.is_file() and _digest(path) == digest


def _digest(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
