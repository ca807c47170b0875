"""Reading dumps in the forms that people save, refusing malformed ones, and writing the output directory."""

import gzip
import json
import traceback

import pytest
import yaml
from placement.kubernetes_dumps import build_container, build_node, build_node_affinity, build_pod, write_dump

import slaplan

SECRET = "hunter2-10.1.2.3"
NODES = [build_node("n1"), build_node("n2")]
PODS = [
    build_pod("web-1", containers=[build_container(env=[{"name": "PASSWORD", "value": SECRET}])]),
    build_pod("web-2", "n2", metadata={"annotations": {"note": SECRET}}, status={"podIP": SECRET}),
]
ITEMS = [*NODES, *PODS, {"kind": "Secret", "metadata": {"name": "key"}, "data": {"key": SECRET}}]
TEXT = json.dumps({"kind": "List", "items": ITEMS}, indent=1)


def remove_kinds(items):
    return [{key: value for key, value in item.items() if key != "kind"} for item in items]


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir()}


FORMS = {
    "utf-16": [TEXT.replace("\n", "\r\n").encode("utf-16")],
    "byte-order mark": [TEXT.encode("utf-8-sig")],
    "gzip": [gzip.compress(TEXT.encode())],
    "yaml": [yaml.safe_dump({"kind": "List", "items": ITEMS}).encode()],
    "yaml documents": [yaml.safe_dump_all([*ITEMS, None]).encode("utf-16")],
    "typed lists": [
        json.dumps({"kind": "PodList", "items": remove_kinds(PODS)}).encode(),
        json.dumps({"kind": "NodeList", "items": remove_kinds(NODES)}).encode(),
    ],
    "no kinds": [json.dumps({"items": remove_kinds(NODES + PODS)}).encode()],
    "appended": [(json.dumps({"items": NODES}) + "\n" + json.dumps({"items": PODS})).encode()],
    "array": [json.dumps(ITEMS).encode()],
    "repeated": [TEXT.encode(), TEXT.encode()],
    "nulls": [TEXT.replace('"nodeName"', '"tolerations": null, "affinity": null, "nodeName"').encode()],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_files_without_secrets(form, tmp_path):
    paths = [tmp_path / f"dump-{index}" for index in range(len(FORMS[form]))]
    for path, content in zip(paths, FORMS[form], strict=True):
        path.write_bytes(content)
    slaplan.import_kubernetes(paths, tmp_path / "actual")
    slaplan.import_kubernetes(write_dump(tmp_path, ITEMS), tmp_path / "expected")
    assert read_files(tmp_path / "actual") == read_files(tmp_path / "expected")
    assert SECRET not in str(read_files(tmp_path / "actual"))


def format_with(item):
    return json.dumps({"items": [*ITEMS, item]})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (format_with(build_pod("bad", containers=[build_container(cpu=SECRET)])), "pod 'ns/bad'.*'cpu' in"),
        (format_with(build_pod("bad", containers=[build_container(memory="-1Gi")])), "pod 'ns/bad'.*'memory' in"),
        (format_with(build_pod("bad", containers=[build_container(cpu="NaN")])), "pod 'ns/bad'.*'cpu' in"),
        (format_with(build_pod("bad", containers=SECRET)), "pod 'ns/bad'.*spec.containers"),
        (format_with(build_pod("bad", affinity=build_node_affinity([("a", "Near")]))), "pod 'ns/bad'.*operator"),
        (format_with(build_pod("bad", "n9")), "pod 'ns/bad' runs on node 'n9'"),
        (format_with(build_pod("web-1", "n2")), "pod 'ns/web-1'.*twice"),
        (format_with(build_node("bad") | {"status": {}}), "node 'bad'.*allocatable"),
        (format_with(build_node("bad", zone='"\n[rules]')), "node 'bad'.*label"),
        (format_with(SECRET), "item 6"),
        (TEXT[: TEXT.index(SECRET) + len(SECRET)], "not valid JSON at line"),
        (f"items:\n- env: [{SECRET}: ]: :\n", "not valid YAML at line 2"),
        (f"a: !!int {SECRET}", "not the JSON or YAML"),
        (f"NAME IP\nweb {SECRET}\n", "not the JSON or YAML"),
        (json.dumps({"items": PODS}), "there is no node"),
        (json.dumps({"items": NODES}), "there is no pod"),
    ],
    ids=range(16),
)
def test_malformed_dump_names_the_cause_without_secrets(text, expected, tmp_path):
    (tmp_path / "dump").write_text(text)
    with pytest.raises(slaplan.InputError, match=expected) as caught:
        slaplan.import_kubernetes(tmp_path / "dump", tmp_path / "out")
    assert SECRET not in "".join(traceback.format_exception(caught.value))
    assert not (tmp_path / "out").exists()


def test_import_replaces_only_its_own_unmodified_files(tmp_path):
    output_directory = tmp_path / "out"
    slaplan.import_kubernetes(write_dump(tmp_path, ITEMS), output_directory)
    slaplan.import_kubernetes(write_dump(tmp_path, [*ITEMS, build_pod("added")]), output_directory)
    assert "ns/added" in (output_directory / "requests.csv").read_text()
    (output_directory / "vm_types.csv").write_text("edited")
    before = read_files(output_directory)
    with pytest.raises(slaplan.InputError, match=r"holds vm_types\.csv"):
        slaplan.import_kubernetes(write_dump(tmp_path, ITEMS), output_directory)
    assert read_files(output_directory) == before


def test_names_stay_text(tmp_path):
    items = [build_node("=1+1"), build_pod('a,"b', "=1+1", metadata={"namespace": "@x"})]
    imported = slaplan.import_kubernetes(write_dump(tmp_path, items), tmp_path / "out")
    assert "\n'=1+1," in (tmp_path / "out" / "today.csv").read_text()
    assert list(slaplan.load(imported).tenants) == ['@x/a,"b']


def test_commands_list_pinned_pods_and_count_those_without_requests(cli, tmp_path):
    dump = write_dump(tmp_path, [*ITEMS, build_pod("bare", owner=None, containers=[{"name": "main"}])])
    outcome = cli("import", "kubernetes", str(dump), "--out", str(tmp_path / "out"))
    assert outcome.exit_code == 0
    assert ["ns/bare", "no", "controller"] in [line.split() for line in outcome.stdout.splitlines()]
    outcome = cli("solve", str(tmp_path / "out"), "--set", "rules.survive=none", "--method", "best-fit")
    assert "1 of the 3 pods requests nothing" in "".join(outcome.stdout.splitlines()[:3])


def test_only_columns_that_the_user_added_are_noted_as_unused(tmp_path):
    imported = slaplan.import_kubernetes(write_dump(tmp_path, ITEMS), tmp_path / "out")
    assert not any("not used" in note for note in slaplan.load(imported).notes)
    path = tmp_path / "out" / "requests.csv"
    path.write_text("".join(f"{line},colour\n" for line in path.read_text().splitlines()))
    assert any("the column 'colour' is not used" in note for note in slaplan.load(imported).notes)
