import pytest
from fuzzing import corrupt_scenario, is_input_accepted

import slaplan
from slaplan import InputError
from slaplan.core.errors import suggest_name


def get_faults(scenario, overrides=None):
    with pytest.raises(InputError) as error:
        slaplan.load(scenario, overrides)
    return error.value.faults


def test_corrupted_input_raises_only_input_errors(tmp_path):
    is_accepted = [
        is_input_accepted(tmp_path / str(seed), corrupt_scenario(seed, tmp_path / str(seed))[0]) for seed in range(50)
    ]
    assert 3 < sum(is_accepted) < 47


def test_faults_of_keys_columns_and_cells_are_reported_together(tmp_path):
    scenario = slaplan.new("placement", tmp_path)
    (tmp_path / "requests.csv").write_text("tenent,start,end,accounts\na,0,1,-1\nb,0,1,1,1\nc,0,inf,NaN\n")
    (tmp_path / "vm_types.csv").write_text("type,price,accounts\nsmall,,10\n")
    actual = get_faults(scenario, {"rules.moves": "anny", "time_units": "hours", "columns.vm_types.prise": "x"})
    expected = [
        "Did you mean 'any'?",
        "unknown key 'time_units'. Did you mean 'time_unit'?",
        "requests.csv: there is no column 'tenant'",
        "requests.csv, row 2: accounts is '-1'",
        "requests.csv, row 3: more cells",
        "requests.csv, row 4: end is 'inf'",
        "requests.csv, row 4: accounts is 'NaN'",
        "unknown key 'prise'. Did you mean 'price'?",
        "vm_types.csv, row 2: price is empty",
    ]
    assert [sum(part in fault for fault in actual) for part in expected] == [1] * len(actual)


def test_invalid_key_causes_no_secondary_faults():
    assert len(get_faults("placement", {"resources": "accounts"})) == 1


def test_bundled_examples_are_named_without_the_install_path():
    assert get_faults("placement", {"resources": ["gpus"]})[1].startswith("placement/vm_types.csv: there is no column")
    assert get_faults("placement", {"x": 1})[0].startswith("placement/scenario.toml: unknown key")
    assert any(note.startswith("scaling-paper/synthetic-profile.csv") for note in slaplan.load("scaling-paper").notes)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('problem = "placement"\nrequests = "C:\\data\\r.csv"', "Write paths with /"),
        ("problem = placement", "line 1, column 11), in 'problem = placement'"),
        ('problem = "Placement"', "Did you mean 'placement'?"),
        ("format_version = 2", "Upgrade slaplan"),
        ('format_version = "one"', "Correct it"),
        ("x = " + "[" * 5000, "TOML"),
    ],
    ids=range(6),
)
def test_a_scenario_that_cannot_be_read(tmp_path, text, message):
    (tmp_path / "scenario.toml").write_text(text)
    assert message in get_faults(tmp_path)[0]


def test_suggestions_are_case_insensitive():
    assert suggest_name("standard_d4", ["STANDARD_D4S", "B1"]) == "Did you mean 'STANDARD_D4S'?"
    assert get_faults("placment")[0].endswith("Did you mean 'placement'?")
    assert "no such scenario" in get_faults("x" * 5000)[0]
