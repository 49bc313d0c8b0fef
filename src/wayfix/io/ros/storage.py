"""The three files that bags are made of: ROS 1, SQLite and MCAP. Each gives raw messages in the order recorded."""

import sqlite3
from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from math import inf
from operator import itemgetter
from pathlib import Path, PurePath
from struct import Struct
from typing import NamedTuple, cast
from zlib import crc32

import numpy as np
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, ChunkIndex, McapRecord, Message, Schema
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.summary import Summary

from wayfix.errors import InputError, reading, within_limit
from wayfix.io.unpacking import MAX_CHUNK_BYTES, ahead, unpack

Record = tuple[str, float, bytes]
"""A topic, the time of recording in seconds, and a serialized message."""
_LENGTH = Struct("<I").unpack_from
_RECORDED = itemgetter(1)
_MESSAGE, _RECORD_HEAD = int(Opcode.MESSAGE), Struct("<BQH4xQ8x")
"""An MCAP record's opcode and length, then what a message begins with: its channel and the time that it was logged."""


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
        from rosbags.rosbag1.reader import Reader, decompressors

        self.path = path
        with _repairable(path, self.repair), Reader(path) as reader:
            named = [(topic_name(each.topic), each) for each in reader.connections]
            self.topics = merged([(name, Topic(each.msgtype, each.msgcount)) for name, each in named])
            self.span = reader.start_time / 1e9, reader.end_time / 1e9
            """When its first and last messages were recorded."""
            kinds = {method: name for name, method in decompressors.items()}
            self._chunks = {at: (size, start, kinds[method]) for at, (size, start, method) in reader.chunks.items()}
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
        size, start, compression = self._chunks[position]
        within_limit(f"{self.path}: bytes in a chunk", size, MAX_CHUNK_BYTES)
        with self.path.open("rb") as stream:
            stream.seek(start)
            return unpack(compression, stream.read(size), self.path)


def sqlite_uri(path: PurePath) -> str:
    """Opens a file read-only. SQLite takes no host in a URI, so a Windows share's goes in the path."""
    uri = path.as_uri()
    return (uri if uri.startswith("file:///") else uri.replace("//", "////", 1)) + "?immutable=1"


class SqliteFile:
    repair = "sqlite3 FILE .recover | sqlite3 whole.db3"

    def __init__(self, path: Path, readable: Path) -> None:
        """`readable` is the file itself, or the copy that stands for it."""
        self.path, self._uri = path, sqlite_uri(readable.resolve())
        with _repairable(path, self.repair), closing(sqlite3.connect(self._uri, uri=True)) as database:
            (size,) = database.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()
            if size > readable.stat().st_size:
                raise EOFError("its last page is not whole")
            self._counts = counts = dict(database.execute("SELECT topic_id, count(*) FROM messages GROUP BY topic_id"))
            rows = database.execute("SELECT id, name, type FROM topics").fetchall()
            self._names = {key: topic_name(name) for key, name, _ in rows}
            self.topics = merged([(self._names[key], Topic(kind, counts.get(key, 0))) for key, _, kind in rows])

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        keys = [key for key, name in self._names.items() if name in topics]
        query = f"SELECT topic_id, timestamp, data FROM messages WHERE topic_id IN ({','.join('?' * len(keys))})"
        count = sum(self._counts.get(key, 0) for key in keys)  # so that /tf_static is not sought to the end of the file
        database = sqlite3.connect(self._uri, uri=True, check_same_thread=False)
        with _repairable(self.path, self.repair), closing(database):
            for key, t, data in database.execute(query + " ORDER BY timestamp, id LIMIT ?", [*keys, count]):
                yield self._names[key], t / 1e9, data


class McapFile:
    """The summary, which MCAP leaves optional in every part, is used as far as it goes. A pass finds what it lacks."""

    repair = "mcap recover FILE -o whole.mcap"

    def __init__(self, path: Path, readable: Path) -> None:
        """`readable` is the file itself, or the copy that stands for it."""
        self.path, self._readable = path, readable
        with _repairable(path, self.repair), readable.open("rb") as stream:
            summary = SeekingReader(stream, record_size_limit=MAX_CHUNK_BYTES).get_summary() or Summary()
            self._chunks = sorted(summary.chunk_indexes, key=lambda c: (c.message_start_time, c.chunk_start_offset))
            channels, schemas = summary.channels, summary.schemas
            counts = Counter(summary.statistics.channel_message_counts if summary.statistics else {})
            described = all(key in channels and channels[key].schema_id in (0, *schemas) for key in counts)
            if not (counts and described):
                counts.clear()
                for record in self._in_file_order():
                    if isinstance(record, Message):
                        counts[record.channel_id] += 1
                    elif isinstance(record, Channel):
                        channels[record.id] = record
                    elif isinstance(record, Schema):
                        schemas[record.id] = record
            usable = [c for c in channels.values() if c.message_encoding == "cdr" and c.schema_id in schemas]
            named = [(topic_name(c.topic), Topic(schemas[c.schema_id].name, counts[c.id])) for c in usable]
        self.topics = merged(named)
        self._names = {
            c.id: name
            for c, (name, topic) in zip(usable, named, strict=True)
            if topic.messages and topic.type == self.topics[name].type
        }

    def records(self, topics: Collection[str]) -> Iterator[Record]:
        names = {key: name for key, name in self._names.items() if name in topics}
        with _repairable(self.path, self.repair):
            if not self._chunks:
                for record in self._in_file_order():
                    if isinstance(record, Message) and record.channel_id in names:
                        yield names[record.channel_id], record.log_time / 1e9, record.data
                return
            chunks = [c for c in self._chunks if not c.message_index_offsets or c.message_index_offsets.keys() & names]
            waiting: list[Record] = []
            with closing(ahead(map(self._load, chunks))) as loaded:
                for index, chunk in enumerate(loaded, 1):
                    waiting += _messages_in(chunk.data, names)
                    # Chunks may overlap in time, so what is later than the next one's start must wait for it.
                    waiting.sort(key=_RECORDED)
                    due = chunks[index].message_start_time / 1e9 if index < len(chunks) else inf
                    ready = bisect_right(waiting, due, key=_RECORDED)
                    yield from waiting[:ready]
                    del waiting[:ready]

    def _in_file_order(self) -> Iterator[McapRecord]:
        with self._readable.open("rb") as stream:
            for record in StreamReader(stream, emit_chunks=True, record_size_limit=MAX_CHUNK_BYTES).records:
                yield from breakup_chunk(self._unpacked(record)) if isinstance(record, Chunk) else [record]

    def _load(self, index: ChunkIndex) -> Chunk:
        with self._readable.open("rb") as stream:
            stream.seek(index.chunk_start_offset)
            chunk = next(StreamReader(stream, True, emit_chunks=True, record_size_limit=MAX_CHUNK_BYTES).records)
        return self._unpacked(cast(Chunk, chunk))

    def _unpacked(self, chunk: Chunk) -> Chunk:
        """The library would decompress with no limit."""
        within_limit(f"{self.path}: bytes in a chunk after decompression", chunk.uncompressed_size, MAX_CHUNK_BYTES)
        content = unpack(chunk.compression, chunk.data, self.path)
        if len(content) != chunk.uncompressed_size or (
            chunk.uncompressed_crc and crc32(content) != chunk.uncompressed_crc
        ):
            raise ValueError("a chunk fails its check")
        return replace(chunk, data=content, compression="")


def _messages_in(chunk: bytes, names: dict[int, str]) -> list[Record]:
    """Slice out some channels' messages. The library's object for each record would slow reading by a third."""
    found, at, last = [], 0, len(chunk) - _RECORD_HEAD.size
    while at <= last:
        opcode, size, channel, logged = _RECORD_HEAD.unpack_from(chunk, at)
        end = at + 9 + size
        if channel in names and opcode == _MESSAGE:
            found.append((names[channel], logged / 1e9, chunk[at + _RECORD_HEAD.size : end]))
        at = end
    return found
