"""A policy from or to a file in either format."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

from wayfix.errors import InputError, reading, within_limit
from wayfix.io.pomdp.alpha import read_alpha, write_alpha
from wayfix.io.pomdp.elements import is_xml
from wayfix.io.pomdp.models import load_pomdp
from wayfix.io.pomdp.sarsop_policy import read_sarsop_policy, write_sarsop_policy
from wayfix.pomdp.model import MDP
from wayfix.pomdp.policy import Policy
from wayfix.pomdp.stages import Stage
from wayfix.typedefs import Array, FilePath

MAX_BYTES = 2_000_000_000


def load_policy(source: FilePath | Sequence[FilePath], model: MDP | FilePath) -> Policy:
    """Read an .alpha file or SARSOP's .policy for `model`. For a finite horizon give a list, the first step first.

    >>> model = POMDP([np.eye(2)] * 2, [np.eye(2)] * 2, rewards=np.eye(2), discount=0.5, start=[0.2, 0.8])
    >>> save_policy(solve(model).policy, "guess.alpha")
    >>> load_policy("guess.alpha", model).action()
    1
    """
    model = load_pomdp(model)
    paths = [source] if isinstance(source, str | PathLike) else source
    if not paths:
        raise InputError("a policy needs at least one file")
    stages = [_read(path, model) for path in paths]
    try:
        return Policy(model, stages, finite=paths is source)
    except InputError as fault:
        raise InputError(f"{', '.join(map(str, paths[:3]))}: {fault}") from None


def save_policy(policy: Policy, path: FilePath, step: int = 0) -> None:
    """Write the vectors of one step, with every digit: in SARSOP's format if `path` ends in .policy, else as .alpha.

    They are rewards, so those of a cost model are negative.

    >>> save_policy(solve(POMDP([np.eye(2)], [np.eye(2)], rewards=[[1], [1]], discount=0.5)).policy, "one.alpha")
    >>> [round(float(word), 2) for word in Path("one.alpha").read_text().split()]
    [0.0, 2.0, 2.0]
    """
    write = write_sarsop_policy if Path(path).suffix.lower() == ".policy" else write_alpha
    try:
        stage = Stage(*policy.stages[step], policy.observed[step])
    except (IndexError, TypeError):
        raise InputError(f"{path}: the policy's steps are from 0 to {len(policy.stages) - 1}, not {step!r}") from None
    with Path(path).open("wb") as file:
        write(file, policy.model, stage)


def _read(path: FilePath, model: MDP) -> Sequence[Array]:
    with reading(path):
        within_limit(f"{path}: bytes", Path(path).stat().st_size, MAX_BYTES)
        return (read_sarsop_policy if is_xml(path) else read_alpha)(path, model)
