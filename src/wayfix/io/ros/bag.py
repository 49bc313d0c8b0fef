"""ROS 1 and ROS 2 bags, without ROS: a bare file, a folder or its metadata.yaml, split or compressed."""

import re
import shutil
import sqlite3
import struct
import tempfile
import weakref
from collections.abc import Collection, Iterator
from contextlib import closing
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import yaml

from wayfix.console import notices
from wayfix.errors import InputError, reading, way_out
from wayfix.io.ros.messages import decoder
from wayfix.io.ros.storage import McapFile, Ros1File, SqliteFile, Topic, merged, topic_name
from wayfix.io.ros.tf import TF_TYPES
from wayfix.io.unpacking import blocks_of, unpack, zstd
from wayfix.typedefs import FilePath

_FILE_NAME = re.compile(r"\.(bag(\.active)?|(db3|mcap)(\.zstd?)?)$", re.IGNORECASE)
_PART_NAME = re.compile(r"(?P<series>.*?)(_?[\d-]{19})?_(?P<number>\d+)(?P<kind>\.\w+?)(\.\w+)?")
"""The parts of a split bag differ only in their numbers, and ROS 1 may also put the date in each."""
_LONGEST_SPLIT = 10.0
"""Seconds. A recorder takes less than this to close one part of a bag and begin the next."""
_ZSTD = b"\x28\xb5\x2f\xfd"


def is_bag(path: FilePath) -> bool:
    path = Path(path)
    return path.is_dir() or path.name == "metadata.yaml" or bool(_FILE_NAME.search(path.name))


class Bag:
    """A bag's topics and messages. It holds no file open, and each pass over it stands alone."""

    def __init__(self, path: FilePath) -> None:
        path = Path(path)
        self.path = path.parent if path.name == "metadata.yaml" else path
        with reading(path, zstd.ZstdError, sqlite3.Error):
            path.stat()
            paths, promised = _parts(self.path) if self.path.is_dir() else ([path], 0)
            # A recorder that is killed just after a split leaves its last part empty.
            whole = [each for each in paths if each.stat().st_size] or paths
            self._parts = [self._open(each) for each in whole]
        for each in sorted(set(paths) - set(whole)):
            notices.warning(f"{each}: this part of the bag is empty; reading the others")
        _check_seams([part for part in self._parts if isinstance(part, Ros1File) and part.topics])
        self.files = (*paths, self.path / "metadata.yaml") if promised else tuple(paths)
        self.ros1 = isinstance(self._parts[0], Ros1File)
        self.topics: dict[str, Topic] = merged([item for part in self._parts for item in part.topics.items()])
        """The topics that hold messages, each name with one leading slash."""
        if (found := sum(topic.messages for topic in self.topics.values())) < promised:
            notices.warning(f"{self.path}: holds {found:,} of the {promised:,} messages that its metadata.yaml counts")

    def topics_of(self, *types: str) -> list[str]:
        """The topics of some types, each in full (sensor_msgs/msg/Imu) or by its last part (Imu)."""
        found = [name for name, (kind, _) in self.topics.items() if kind in types or kind.split("/")[-1] in types]
        return sorted(found)

    def topic(self, name: str, *types: str) -> str:
        """The topic that a user named, checked to be there and of one of `types`."""
        name, known = topic_name(name), self.topics_of(*types)
        if name not in known:
            hint = way_out(name, known) if known else self.contents()
            raise InputError(f"{self.path}: {name} is not a topic with {' or '.join(types)} messages; {hint}")
        return name

    def contents(self) -> str:
        """The end of a message about something that the bag lacks."""
        listed = [f"{name} ({kind.split('/')[-1]})" for name, (kind, _) in sorted(self.topics.items())]
        return f"it has {', '.join(listed[:30]) or 'no messages'}{', ...' * (len(listed) > 30)}"

    def messages(self, topics: Collection[str], mentioning: Collection[bytes] = ()) -> Iterator[tuple[str, float, Any]]:
        """Topic, time of recording and message, as `messages.decoder` gives it, in the order recorded.

        If `mentioning` names some frames, tf messages that hold none of those names are left out undecoded.
        """
        from rosbags.serde import SerdeError

        ros1, topic = self.ros1, ""
        decoders = {name: decoder(self.topics[name].type, ros1) for name in topics}
        sifted = set(self.topics_of(*TF_TYPES)) if mentioning else ()
        mentions = re.compile(b"|".join(map(re.escape, mentioning))).search
        for part in self._parts:
            if part.topics.keys().isdisjoint(topics):
                continue
            try:
                for topic, recorded, data in part.records(topics):
                    if not ros1 and data.startswith(_ZSTD):
                        data = unpack("zstd", data, part.path)
                    if topic not in sifted or mentions(data):
                        yield topic, recorded, decoders[topic](data)
            except InputError:
                raise
            except (
                SerdeError,
                zstd.ZstdError,
                struct.error,
                ValueError,
                AssertionError,
                EOFError,
                AttributeError,
            ) as fault:
                raise InputError(f"{part.path}: a message on {topic} is damaged") from fault

    def _open(self, path: Path) -> Ros1File | SqliteFile | McapFile:
        name, readable = path.name.lower(), path
        if not (match := _FILE_NAME.search(name)):
            raise InputError(f"{path}: not a bag; give a .bag, .db3 or .mcap file, or a ROS 2 bag's folder")
        if match[1].startswith("bag"):
            return Ros1File(path)
        if match[4]:
            readable = Path(tempfile.mkdtemp(dir=self._scratch), "unpacked")
            with readable.open("wb") as stream, reading(path, zstd.ZstdError):
                stream.writelines(blocks_of(path, zstd.open))
        if match[3] == "mcap":
            return McapFile(path, readable)
        logs = [end for end in ("-wal", "-journal") if (log := Path(f"{path}{end}")).is_file() and log.stat().st_size]
        if logs:  # SQLite writes as it settles these, so it gets copies
            readable = Path(tempfile.mkdtemp(dir=self._scratch), "settled")
            for end in ("", *logs):
                shutil.copyfile(f"{path}{end}", f"{readable}{end}")
            with closing(sqlite3.connect(readable)) as database:
                database.execute("PRAGMA journal_mode = DELETE")
            notices.warning(f"{path}: its recorder did not finish; using the messages that are whole")
        return SqliteFile(path, readable)

    @cached_property
    def _scratch(self) -> str:
        folder = tempfile.mkdtemp(prefix="wayfix-bag-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        return folder


def _parts(folder: Path) -> tuple[list[Path], int]:
    """A folder's bag files in order, and how many messages its metadata counts."""
    metadata = folder / "metadata.yaml"
    if metadata.is_file() and metadata.stat().st_size:
        hint = f"{metadata}: damaged (delete it to read the files alone)"
        with reading(hint, yaml.YAMLError, KeyError, TypeError, ValueError):
            listed = yaml.load(metadata.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
            listed = listed["rosbag2_bagfile_information"]
            paths = [folder / Path(name).name for name in listed["relative_file_paths"]]
            promised = int(listed["message_count"])
        for path in paths:
            if not path.exists():
                raise InputError(f"{path}: missing, though metadata.yaml lists it; delete that to read the other files")
        if paths:
            return paths, promised
    found = {path.name: path for path in folder.iterdir() if _FILE_NAME.search(path.name) and path.name[0] != "."}
    # A recorder killed while compressing leaves both the file and part of its compressed copy.
    paths = [path for path in found.values() if path.stem not in found]
    if not paths:
        raise InputError(f"{folder}: no bag in this folder; expected metadata.yaml, or .db3, .mcap or .bag files")
    paths.sort(key=lambda path: [int(number) for number in re.findall(r"\d+", path.name)])
    if not all(_follows(later.name, earlier.name) for earlier, later in pairwise(paths)):
        raise InputError(f"{folder}: holds several bags; name one of {', '.join(sorted(found)[:10])}")
    if ".bag" not in paths[0].suffixes:
        notices.warning(f"{folder}: no metadata.yaml, as when a recorder is killed; reading its {len(paths)} file(s)")
    return paths, 0


def _follows(name: str, earlier: str) -> bool:
    """Whether a file is named as a later part of the same recording. Each recording numbers its parts anew."""
    a, b = _PART_NAME.fullmatch(earlier), _PART_NAME.fullmatch(name)
    if not (a and b):
        return False
    return a.group("series", "kind") == b.group("series", "kind") and int(a["number"]) < int(b["number"])


def _check_seams(parts: list[Ros1File]) -> None:
    """People number their runs as a recorder numbers its parts, and ROS 1 has no metadata to tell which it is."""
    for earlier, later in pairwise(parts):
        if abs(gap := later.span[0] - earlier.span[1]) > _LONGEST_SPLIT:
            notices.warning(
                f"{later.path}: begins {abs(gap):,.0f} s {'after' if gap > 0 else 'before'} {earlier.path.name} ends, "
                "but is read as the same bag; if they are separate recordings, name one"
            )
