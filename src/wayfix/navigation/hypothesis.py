"""One hypothesis through one step. The bank does this for each, and the smoother again for the one that won."""

from wayfix.filters.kalman.jacobians import load, unload
from wayfix.filters.kalman.workspace import WorkRecord
from wayfix.navigation.births import branch
from wayfix.navigation.body import constrain
from wayfix.navigation.compass import start_field, take_field
from wayfix.navigation.fixes import take_fix
from wayfix.navigation.memory import COASTING, USED, WHOLE, FilterSetup, FilterStep, MotionHypothesis
from wayfix.navigation.prediction import predict
from wayfix.navigation.state import FULL_SIZE
from wayfix.numerics.compiled import lean_routine


@lean_routine
def take_up(work: WorkRecord, member: MotionHypothesis) -> None:
    load(work, member.mean, member.covariance, member.size)


@lean_routine
def put_down(work: WorkRecord, member: MotionHypothesis) -> None:
    member.size = work.tangent_size
    unload(work, member.mean, member.covariance)


@lean_routine
def look_ahead(work: WorkRecord, member: MotionHypothesis, step: FilterStep, setup: FilterSetup) -> None:
    """Predict the loaded belief to the end of the step."""
    predict(work, member, step)
    if member.origin.born == step.index:
        branch(work, member, step, setup)
    if member.kind != COASTING and work.tangent_size < FULL_SIZE and step.field.state == WHOLE:
        start_field(work, member, step, setup)


@lean_routine
def advance(work: WorkRecord, member: MotionHypothesis, step: FilterStep, setup: FilterSetup) -> None:
    take_up(work, member)
    look_ahead(work, member, step, setup)
    member.fix_evidence = member.coarse_evidence = member.own_evidence = member.strain = 0.0
    if member.kind != COASTING:
        constrain(work, member, step, setup)
        if step.field.state == WHOLE and step.field.count:
            take_field(work, member, step)
    if step.verdict >= USED:
        take_fix(work, member, step)
    put_down(work, member)
