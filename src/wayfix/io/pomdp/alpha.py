"""Policies as pomdp-solve's .alpha files: for each vector, a line with its action, a line of values, a blank line.

That format knows no observed variables. Where a model has them, their value's number follows the action's, and the
vector spans the hidden states.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import orjson

from wayfix.core.text import decoded
from wayfix.errors import InputError, reading
from wayfix.io.pomdp.words import index_of
from wayfix.pomdp.model import MDP
from wayfix.pomdp.stages import Stage
from wayfix.typedefs import Array, FilePath


def spaced(vector: Array) -> bytes:
    """Every digit of each value, with spaces between."""
    return orjson.dumps(np.ascontiguousarray(vector), option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].replace(b",", b" ")


def write_alpha(file: BinaryIO, model: MDP, stage: Stage) -> None:
    is_split = model.vector_length < model.states
    if is_split and model.variables:
        file.write(b"# %b\n" % orjson.dumps(model.variables.described()))
    for vector, action, observed in zip(*stage, strict=True):
        head = b"%d %d" % (action, observed) if is_split else b"%d" % action
        file.write(b"%b\n%b \n\n" % (head, spaced(vector)))


def read_alpha(path: FilePath, model: MDP) -> Sequence[Array]:
    """Vectors, their actions, and their observed values if the file gives those."""
    vectors: list[Array] = []
    heads: list[list[int]] = []
    limits = [model.actions, model.states // model.vector_length][: 1 + (model.vector_length < model.states)]
    for number, line in enumerate(decoded(Path(path).read_bytes(), path).splitlines(), 1):
        if not (words := line.partition("#")[0].split()):
            continue
        where = f"{path}, line {number}"
        if len(heads) == len(vectors):
            limits = limits if heads else limits[: len(words)]
            head = [index_of(word) for word in words[:3]]
            if len(head) != len(limits) or not all(0 <= one < limit for one, limit in zip(head, limits, strict=True)):
                then = f" and an observed value from 0 to {limits[-1] - 1}" * (len(limits) - 1)
                raise InputError(
                    f"{where}: expected an action from 0 to {limits[0] - 1}{then}, not {line.strip()!r:.40}"
                )
            heads.append(head)
            continue
        with reading(where, ValueError):
            vectors.append(np.array(words, float))
        length, kind = (model.vector_length, "hidden state") if len(limits) > 1 else (model.states, "state")
        if len(words) != length or not np.isfinite(vectors[-1]).all():
            raise InputError(f"{where}: expected {length} finite values, one for each {kind} of the model")
    if not vectors or len(vectors) != len(heads):
        raise InputError(f"{path}: the file ends where a vector should be")
    return np.array(vectors), *np.transpose(heads)
