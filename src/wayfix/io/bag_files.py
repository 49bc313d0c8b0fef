"""The three files that bags are made of: ROS 1, SQLite and MCAP. Each gives raw messages in the order recorded."""

import bz2
import sqlite3
import struct
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from wayfix.core.errors import InputError, reading, within_limit
from wayfix.io.unpacking import MAX_CHUNK_BYTES, ahead, unpack

Record = tuple[str, float, bytes]
"""A topic, the time of recording in seconds, and a serialized message."""
_LENGTH = struct.Struct("<I").unpack_from


class Topic(NamedTuple):
    type: str
    """In ROS 2's spelling, such as sensor_msgs/msg/Imu, for ROS 1 too."""
    messages: int


def topic_name(name: str) -> str:
    return "/" + name.strip("/")


def merged(topics: list[tuple[str, Topic]]) -> dict[str, Topic]:
    """One entry for each topic that holds messages, however many publishers and files share it."""
    total: dict[str, Topic] = {}
    for name, (kind, messages) in topics:
        if messages and (known := total.get(name, Topic(kind, 0))).type == kind:
            total[name] = Topic(kind, known.messages + messages)
    return total


@contextmanager
def _repairable(path: Path, repair: str) -> Iterator[None]:
    """Damaged bytes make a parser fail in any way at all."""
    with reading(path):
        path.open("rb").close()
    try:
        yield
    except InputError:
        raise
    except Exception as fault:
        cause = " ".join(str(fault).split()).rstrip(".")[:120] or type(fault).__name__
        raise InputError(
            f"{path}: the bag is cut short or damaged ({cause}); copy it again or, if its recorder was killed, "
            f"save what is whole with `{repair}`"
        ) from fault


class Ros1File:
    """rosbags reads the index. It is kept as arrays, and messages are cut from their chunks by it."""

    repair = "rosbag reindex FILE"

    def __init__(self, path: Path) -> None:
        from rosbags.rosbag1 import Reader

        self.path = path
        with _repairable(path, self.repair), Reader(path) as reader:
            named = [(topic_name(each.topic), each) for each in reader.connections]
            self.topics = merged([(name, Topic(each.msgtype, each.msgcount)) for name, each in named])
            self._chunks = dict(reader.chunks)
            self._index = [
                (name, np.array([value for entry in reader.indexes[each.id] for value in entry]).reshape(-1, 3))
                for name, each in named
                if each.msgcount and each.msgtype == self.topics[name].type
            ]
        # Surveying a bag reads its first chunks several times.
        self._chunk = lru_cache(maxsize=8)(self._load)

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        wanted = [(name, index) for name, index in self._index if name in topics]
        if not wanted:
            return
        index = np.concatenate([index for _, index in wanted])
        names = np.repeat(np.array([name for name, _ in wanted], dtype=object), [len(index) for _, index in wanted])
        order = np.lexsort(index.T[::-1])
        (times, chunks, offsets), names = index[order].T, names[order]
        cuts = np.flatnonzero(np.diff(chunks, prepend=-1, append=-1)).tolist()
        with (
            _repairable(self.path, self.repair),
            closing(ahead(map(self._chunk, chunks[cuts[:-1]].tolist()))) as loaded,
        ):
            for (begin, end), chunk in zip(pairwise(cuts), loaded, strict=True):
                for name, t, at in zip(
                    names[begin:end], times[begin:end].tolist(), offsets[begin:end].tolist(), strict=True
                ):
                    while True:  # a connection's record may come first
                        data = at + 8 + _LENGTH(chunk, at)[0]
                        header, at = chunk[at:data], data + _LENGTH(chunk, data - 4)[0]
                        if b"\x04\0\0\0op=\x02" in header:
                            break
                    yield name, t / 1e9, chunk[data:at]

    def _load(self, position: int) -> bytes:
        from lz4.frame import LZ4FrameDecompressor, decompress  # type: ignore[import-untyped]

        size, start, method = self._chunks[position]
        within_limit(f"{self.path}: bytes in a chunk", size, MAX_CHUNK_BYTES)
        with self.path.open("rb") as stream:
            stream.seek(start)
            data = stream.read(size)
        bounded = {bz2.decompress: bz2.BZ2Decompressor, decompress: LZ4FrameDecompressor}.get(method)
        return unpack(bounded(), data, self.path) if bounded else method(data)


class SqliteFile:
    repair = "sqlite3 FILE .recover | sqlite3 whole.db3"

    def __init__(self, path: Path, readable: Path) -> None:
        """`readable` is the file itself, or the copy that stands for it."""
        self.path, self._uri = path, readable.resolve().as_uri() + "?immutable=1"
        with _repairable(path, self.repair), closing(sqlite3.connect(self._uri, uri=True)) as database:
            (size,) = database.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()
            if size > readable.stat().st_size:
                raise EOFError("its last page is not whole")
            counts = dict(database.execute("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
            rows = database.execute("SELECT id, name, type FROM topics").fetchall()
            self._names = {key: topic_name(name) for key, name, _ in rows}
            self.topics = merged([(self._names[key], Topic(kind, counts.get(key, 0))) for key, _, kind in rows])

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        keys = [key for key, name in self._names.items() if name in topics]
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({','.join('?' * len(keys))})"
        database = sqlite3.connect(self._uri, uri=True, check_same_thread=False)
        with _repairable(self.path, self.repair), closing(database):
            for key, t, data in database.execute(query + " ORDER BY timestamp, id", keys):
                yield self._names[key], t / 1e9, data


class McapFile:
    repair = "mcap recover FILE -o whole.mcap"

    def __init__(self, path: Path, readable: Path) -> None:
        """`readable` is the file itself, or the copy that stands for it."""
        from rosbags.rosbag2.storage_mcap import McapReader

        self.path, self._reader = path, lambda: McapReader(readable)
        with _repairable(path, self.repair):
            reader = self._reader()
            reader.open()
            with closing(reader):
                largest = max((chunk.uncompressed_size for chunk in reader.chunks), default=0)
                within_limit(f"{path}: bytes in a chunk after decompression", largest, MAX_CHUNK_BYTES)
                self.topics = merged([(topic_name(c.topic), Topic(c.msgtype, c.msgcount)) for c in reader.connections])

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        with _repairable(self.path, self.repair):
            reader = self._reader()
            reader.open()
            with closing(reader):
                names = {each.id: topic_name(each.topic) for each in reader.connections}
                wanted = [each for each in reader.connections if names[each.id] in topics]
                indexed = any(chunk.channel_count for chunk in reader.chunks)
                for connection, t, data in (reader.messages if indexed else reader.messages_scan)(wanted):
                    yield names[connection.id], t / 1e9, data
