"""Policies as SARSOP's .policy files, line for line as it writes them, which its reader and scripts rely on."""

import json
from typing import BinaryIO

import numpy as np

from wayfix.errors import InputError
from wayfix.io.pomdp.alpha import spaced
from wayfix.io.pomdp.elements import Element, ElementError, elements
from wayfix.io.pomdp.words import index_of
from wayfix.pomdp.model import MDP, POMDP
from wayfix.pomdp.stages import Stage, split
from wayfix.typedefs import FilePath

_GRAMMAR = {"": ("Policy",), "Policy": ("AlphaVector",), "AlphaVector": ("Vector",)}
_HEAD = b"""<?xml version="1.0" encoding="ISO-8859-1"?>
<Policy version="0.1" type="value" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" \
xsi:noNamespaceSchemaLocation="policyx.xsd">
<AlphaVector vectorLength="%d" numObsValue="%d" numVectors="%d">
"""


def write_sarsop_policy(file: BinaryIO, model: MDP, stage: Stage) -> None:
    if not isinstance(model, POMDP):  # SARSOP takes all of an MDP's state as observed
        best = stage.vectors.argmax(0)
        stage = Stage(stage.vectors.max(0)[:, None], stage.actions[best], np.arange(model.states))
    vectors, actions, observed = stage
    file.write(_HEAD % (vectors.shape[1], model.states // vectors.shape[1], len(vectors)))
    for i in np.argsort(observed, kind="stable").tolist():
        file.write(b'<Vector action="%d" obsValue="%d">%b </Vector>\n' % (actions[i], observed[i], spaced(vectors[i])))
    file.write(b"</AlphaVector> </Policy>")
    if model.variables:  # SARSOP's reader takes a comment only after the end
        names = json.dumps(model.variables.described()).replace("--", "\\u002d\\u002d").replace("<", "\\u003c")
        file.write(b" <!-- %b -->" % names.encode())
    file.write(b"\n")


def read_sarsop_policy(path: FilePath, model: MDP) -> Stage:
    length = model.vector_length if isinstance(model, POMDP) else 1
    vectors, actions, observed = [], [], []
    try:
        for element, ancestors in elements(path, _GRAMMAR, ("Vector",)):
            if not ancestors:
                break
            given = ancestors[-1].attributes.get("vectorLength", str(length)).strip()
            if given != str(length):
                raise ancestors[-1].error(f"vectorLength is {given:.20}, but the model has {length:,} hidden states")
            actions.append(_number(element, "action", model.actions))
            observed.append(_number(element, "obsValue", model.states // length))
            vectors.append(element.numbers(length, np.finfo(float).max))
        if not vectors:
            raise element.error("there is no <Vector>")
    except ElementError as fault:
        raise InputError(f"{path}, {fault}") from None
    stage = Stage(np.array(vectors), np.array(actions), np.array(observed))
    if isinstance(model, POMDP):
        return stage
    if len(set(observed)) < model.states:
        raise InputError(f"{path}: a policy needs a vector for each state")
    q = np.full((model.actions, model.states), stage.vectors.min() - abs(stage.vectors.min()) - 1)
    np.maximum.at(q, (stage.actions, stage.observed), stage.vectors[:, 0])
    return split(q, np.arange(model.actions), model.states)


def _number(vector: Element, attribute: str, count: int) -> int:
    given = vector.attribute(attribute)
    if not 0 <= (index := index_of(given)) < count:
        raise vector.error(f"{attribute} must be from 0 to {count - 1}, not {given!r:.40}")
    return index
