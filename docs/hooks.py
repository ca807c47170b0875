"""MkDocs hooks that generate the references from the code, and typeset formulas without a script or the network."""

import html
import re
from collections.abc import Iterator
from pathlib import Path

import typer
from latex2mathml.converter import convert as convert_to_mathml
from typer.testing import CliRunner

import slaplan
from slaplan.cli import app
from slaplan.core.problem_registry import PROBLEM_NAMES

PLACEHOLDER = re.compile(r"^<!-- generated: (\w+) -->$", re.MULTILINE)
FORMULA = re.compile(r'<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>', re.DOTALL)
HELP_WIDTH = 80


def list_command_paths(command: object, path: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yield the arguments that select `command` and each of its subcommands."""
    yield path
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from list_command_paths(subcommand, (*path, name))


def generate_cli_reference() -> str:
    """Return a section with the help text of each command."""
    sections = []
    for path in list_command_paths(typer.main.get_command(app)):
        outcome = CliRunner().invoke(
            app, [*path, "--help"], catch_exceptions=False, prog_name="slaplan", terminal_width=HELP_WIDTH
        )
        sections.append(f"### {' '.join(('slaplan', *path))}\n\n```text\n{outcome.output}```")
    return "\n\n".join(sections)


def generate_api_reference() -> str:
    """Return a mkdocstrings directive for each public name, under the module from which users import it."""
    sections = []
    for module in (slaplan, *(getattr(slaplan, name) for name in PROBLEM_NAMES)):
        sections.append(f"## {module.__name__}")
        for name in module.__all__:
            member = getattr(module, name)
            if callable(member):
                sections.append(f"::: {member.__module__}.{member.__name__}")
    return "\n\n".join(sections)


def read_changelog() -> str:
    """Return CHANGELOG.md without its title, and with links that are relative to docs/development."""
    text = (Path(__file__).parents[1] / "CHANGELOG.md").read_text(encoding="utf-8")
    return text.partition("\n")[2].replace("](docs/", "](../")


def on_page_markdown(markdown: str, **_: object) -> str:
    """Replace each placeholder with its generated text."""
    generators = {"cli": generate_cli_reference, "api": generate_api_reference, "changelog": read_changelog}
    return PLACEHOLDER.sub(lambda match: generators[match[1]](), markdown)


def on_page_content(content: str, **_: object) -> str:
    """Replace each LaTeX formula with MathML, which browsers render natively."""

    def convert_formula(match: re.Match[str]) -> str:
        display = "block" if match[1] == "div" else "inline"
        return convert_to_mathml(html.unescape(match[2]), display=display)

    return FORMULA.sub(convert_formula, content)
