"""What-if edits to placement's tables."""

import pytest

import slaplan


@pytest.mark.parametrize(
    "source", ['[generate]\nfamily = "snapshot"\nsize = 5', '[instance]\nformat = "bpplib"\nfile = "bins.txt"']
)
def test_edits_apply_once_to_generated_tables(source, tmp_path):
    (tmp_path / "bins.txt").write_text("2\n10\n4\n3\n")
    (tmp_path / "scenario.toml").write_text(f'problem = "placement"\n{source}\n')
    original = slaplan.load(tmp_path)
    edits = {
        f"requests.{original.instance.resources[0]}": "+30%",
        f"vm_types.{original.instance.types.name[0]}.price": 0.4,
    }
    changed = slaplan.load(tmp_path, edits).replace(rules={"move_fee": 1})
    assert changed.instance.request_arrays.size[:, 0] == pytest.approx(
        1.3 * original.instance.request_arrays.size[:, 0]
    )
    assert changed.instance.types.price.tolist() == [0.4, *original.instance.types.price[1:]]
