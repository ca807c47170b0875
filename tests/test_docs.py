"""Run the examples of the README and the manual, check their links, and build the site.

Each page runs in its own directory. A `python` block is executed, and the blocks of a page share one namespace. In an
`sh` block, each line that starts with `slaplan` must succeed. A block whose fence names a file, as in
```csv title="a.csv", is written to that file.
"""

import re
import shlex
from pathlib import Path

import pytest
from mkdocs.commands.build import build
from mkdocs.config import load_config

from slaplan.core.problem_registry import PROBLEM_NAMES, load_spec

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
CODE_BLOCK = re.compile(r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)
PROBLEM_HEADINGS = ["Example", "Scenario keys", "Tables", "Plan and cost", "Methods", "Policy interface", "Size limits"]

for_each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())


@for_each_page
def test_examples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, title, code in CODE_BLOCK.findall(page.read_text(encoding="utf-8")):
        if title:
            Path(title).parent.mkdir(parents=True, exist_ok=True)
            Path(title).write_text(code, encoding="utf-8")
        elif language == "python":
            exec(compile(code, page.name, "exec"), namespace)
        elif language == "sh":
            for command in re.findall(r"^slaplan (.*)", code, re.MULTILINE):
                outcome = cli(*shlex.split(command, comments=True))
                assert outcome.exit_code == 0, f"slaplan {command}\n{outcome.output}"


@for_each_page
def test_link_targets_exist(page):
    prose = CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("kind", PROBLEM_NAMES)
def test_problem_page_has_the_standard_headings_and_every_method(kind):
    text = (ROOT / "docs" / "problems" / f"{kind}.md").read_text(encoding="utf-8")
    assert re.findall(r"^## (.*)", text, re.MULTILINE) == ["Overview", *PROBLEM_HEADINGS]
    assert [method.name for method in load_spec(kind).methods if f"`{method.name}`" not in text] == []


def test_site_builds_with_generated_references_and_formulas(tmp_path):
    build(load_config(str(ROOT / "mkdocs.yml"), site_dir=str(tmp_path)))  # strict mode also checks the anchors of links
    for page, expected_text in [
        ("reference/cli.html", "--initial-plan"),
        ("reference/api.html", "SearchParams"),
        ("theory/placement.html", "<math"),
    ]:
        assert expected_text in (tmp_path / page).read_text(encoding="utf-8")
