from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from pomdp_cases import ROVER

from wayfix import POMDP, InputError, load_policy, save_policy, solve

GUESS = POMDP([np.eye(2)], [np.eye(2)], [[0], [1]], 0.9)
AS_SARSOP_WRITES = """\
<?xml version="1.0" encoding="ISO-8859-1"?>
<Policy version="0.1" type="value" model="m.pomdpx" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance">
<AlphaVector vectorLength="2" numObsValue="2" numVectors="3">
<Vector action="0" obsValue="0">4.5 0 </Vector>
<Vector action="1" obsValue="0">7.1 -1e+01 </Vector>
<Vector action="0" obsValue="1">0 0 </Vector>
</AlphaVector> </Policy>
"""


def test_alpha_files_as_pomdp_solve_and_the_first_release_write_them(tmp_path):
    path = tmp_path / "p.alpha"
    path.write_text("0\n-81.5972000000000000000000000 28.4028000000000000000000000 \n\n0\n1.0 2e-7 \n\n")
    assert load_policy(path, GUESS).vectors.tolist() == [[-81.5972, 28.4028], [1, 2e-7]]
    for text, message in [
        ("1\n1 2", "line 1: expected an action"),
        ("0 0\n1 2", "line 1: expected an action"),
        ("0\n1 2 3", "line 2: expected 2"),
        ("0\n", "ends"),
    ]:
        path.write_text(text)
        with pytest.raises(InputError, match=message):
            load_policy(path, GUESS)


def test_flat_vectors_serve_a_model_with_observed_variables(load_text):
    model = load_text(ROVER)
    Path("p.alpha").write_text("0\n1 1 5 5\n\n1\n3 3 0 0\n")
    policy = load_policy("p.alpha", model)
    assert (policy.action(), policy.value(), policy.action([0, 0, 1, 0])) == (1, 3, 0)


def test_sarsop_s_own_policy_is_read(load_text):
    model = load_text(ROVER)
    Path("out.policy").write_text(AS_SARSOP_WRITES)
    policy = load_policy("out.policy", model)
    assert (policy.action(), policy.value()) == (0, 2.25)
    policy.update("look", "light")
    assert (policy.action(), policy.value()) == (1, 7.1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('Length="2"', 'Length="3"', "line 3, <AlphaVector>: vectorLength is 3, but the model has 2"),
        ('action="1"', 'action="2"', "line 5, <Vector>: action must be from 0 to 1"),
        ("4.5 0", "4.5", "line 4, <Vector>: expected 2 numbers"),
        ("4.5 0", "nan 0", "line 4, <Vector>: expected a number"),
        ('obsValue="1"', 'obsValue="0"', "a vector for each observed value"),
    ],
)
def test_a_policy_for_another_model_is_named(load_text, old, new, message):
    model = load_text(ROVER)
    Path("out.policy").write_text(AS_SARSOP_WRITES.replace(old, new))
    with pytest.raises(InputError, match=f"^out.policy.*{message}"):
        load_policy("out.policy", model)


def test_the_policy_file_has_sarsop_s_layout(load_text):
    policy = solve(load_text(ROVER)).policy
    save_policy(policy, "p.policy")
    (table,) = ElementTree.parse("p.policy").getroot()
    assert table.attrib == {"vectorLength": "2", "numObsValue": "2", "numVectors": str(len(policy.vectors))}
    # Its reader takes the third tag for the table and needs a space after the last number; scripts cut by lines.
    lines = Path("p.policy").read_text().splitlines()
    assert lines[2].startswith("<AlphaVector ") and lines[-1].startswith("</AlphaVector> </Policy>")
    assert all(line.startswith('<Vector action="') and line.endswith(" </Vector>") for line in lines[3:-1])
    found = {(int(one.get("action")), int(one.get("obsValue")), *map(float, one.text.split())) for one in table}
    assert found == set(zip(policy.actions, policy.observed[0], *policy.vectors.T, strict=True))


def test_an_mdp_s_policy_has_a_value_for_each_state(load_text):
    model = load_text(ROVER.replace('vnameCurr="door_1"', 'vnameCurr="door_1" fullyObs="true"'))
    result = solve(model)
    result.save("a", report=False)
    assert 'vectorLength="1" numObsValue="4"' in Path("a/policy.policy").read_text()
    policy = load_policy("a/policy.policy", model)
    assert [policy.action(state) for state in np.eye(4)] == [result.policy.action(state) for state in np.eye(4)]
    assert policy.value([1, 0, 0, 0]) == pytest.approx(5.5 / (1 - 0.9 * 0.25), abs=1e-3)


def test_a_step_that_the_policy_lacks_leaves_the_file_alone(load_text):
    policy = solve(load_text(ROVER)).policy
    Path("p.alpha").write_text("earlier")
    with pytest.raises(InputError, match=r"p\.alpha: .*from 0 to 0, not 1"):
        save_policy(policy, "p.alpha", step=1)
    assert Path("p.alpha").read_text() == "earlier"
