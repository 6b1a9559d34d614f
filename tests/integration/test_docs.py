"""The docs' generated parts are current, their links lead somewhere, and their examples run."""

import json
import re
from pathlib import Path

import pytest
from systemone_conformance.commands.check import parse_check_flags
from systemone_conformance.commands.gate import open_gate
from systemone_conformance.core.setups import SMALL_BATCHES
from systemone_conformance.divergences.catalogue import DIVERGENCES
from systemone_fixtures.cases.case import choice, noul
from systemone_fixtures.models.probes.catalogue import file_name, write_probe
from systemone_fixtures.records import golden_masks
from systemone_fixtures.references import reference
from systemone_fixtures.requirements import REQUIREMENTS
from systemone_reference import Refusal, decide
from systemone_reference.families import REVISIONS

ROOT = Path(__file__).parents[2]
# These show only on another revision, at times, or with zstd installed, so their requests are described.
NOT_ALWAYS = {
    "prefix-overrun": "Send the same choice twice in one request.",
    "shared-context": "Start the server with `-c 512 -b 16`, and send four different requests of 400 tokens at once.",
    "sdk-zstd": "Call `system_one` with a state of 2,000 characters.",
}


def requirements_table():
    rows = (f"| `{each.id}` | {each.level} | {each.text} |" for each in REQUIREMENTS.values())
    return "\n".join(["| Id | Level | Requirement |", "|---|---|---|", *rows])


def prompt_of(model, request):
    try:
        return json.dumps(model.engine.spell(decide(model, request).prompts[0].tokens).decode())
    except Refusal as refusal:
        return f"status {refusal.status}"


def section(divergence, check, result):
    setup = check.setup
    start = f"`{'probe-json.gguf' if setup.family == 'json' else file_name(setup.family, setup.variant)}`"
    start += " with `mmproj-both.gguf`" if setup.projector else ""
    start += " with `-ub 128`" if setup.settings == SMALL_BATCHES else ""
    only = (
        f" Only in {', '.join(each.id for each in divergence.revisions)}." if divergence.revisions != REVISIONS else ""
    )
    lines = [f"## {divergence.id}", "", divergence.text + only, "", f"Check `{check.id}`, on {start}."]
    if divergence.id in NOT_ALWAYS:
        return "\n".join([*lines, NOT_ALWAYS[divergence.id]])
    assert result.outcome == "known" and divergence.id in result.divergences, result
    if not result.request:
        return "\n".join(lines)
    compact = {"separators": (",", ":")}
    request = result.request.replace(json.dumps(choice(), **compact), json.dumps(noul(), **compact))
    request = re.sub(r"[^ -~]", lambda hit: json.dumps(hit[0])[1:-1].replace("\x7f", "\\u007f"), request)
    if setup.family == "json":
        lines[-1] += f" Post it to `/completion`; it scripts the prefix `{golden_masks()[check.id.case].prefix}`."
    lines += ["", "```json", request, "```"]
    if divergence.variation and divergence.stage != "tokens":
        right = reference(setup.family, setup.variant, setup.projector)
        lines += ["", "```text", f"Python  {prompt_of(right, request)}"]
        lines += [f"server  {prompt_of(divergence.variation(right), request)}", "```"]
    return "\n".join(lines)


def divergence_sections():
    with open_gate(parse_check_flags([f"--case={each.example}" for each in DIVERGENCES.values()])) as gate:
        checks = {str(check.id): check for check in gate.checks}
        results = {result.id: result for result in gate.run(gate.checks).results}
    return "\n\n".join(section(each, checks[each.example], results[each.example]) for each in DIVERGENCES.values())


@pytest.mark.parametrize("page", ["spec", "divergences"])
def test_generated_part_is_current(page, request):
    path = ROOT / f"docs/{page}.md"
    text = requirements_table() if page == "spec" else divergence_sections()
    current = re.sub(
        r"(?s)(<!-- generated: \w+ -->\n).*(<!-- end -->)", lambda m: f"{m[1]}{text}\n{m[2]}", path.read_text()
    )
    if request.config.getoption("--snapshot-update"):
        path.write_text(current)
    assert path.read_text() == current


def test_links_lead_to_files_and_headings():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
        for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)", prose):
            target = page.parent / name if name else page
            assert target.exists(), f"{page.name}: {name}"
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], page.name


def test_the_readmes_example_runs(tmp_path, monkeypatch, capsys):
    write_probe(tmp_path, "openjev").rename(tmp_path / "model.gguf")
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"(?s)```python\n(.*?)```", (ROOT / "README.md").read_text())[1], {})
    assert "'noul':" in capsys.readouterr().out
