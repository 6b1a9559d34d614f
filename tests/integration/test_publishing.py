"""A GGUF is held against what a publisher's own code wrote, and a server against the file that it names."""

import json
from dataclasses import replace

import pytest
from real_server import started
from systemone_fixtures.cases.case import body, choice, noul
from systemone_fixtures.models.probes.catalogue import assemble, variants, write_probe
from systemone_fixtures.references import reference
from systemone_reference import decide

REQUESTS = [body(state, choice("cde"), noul()) for state in ("a late bus", "a lost key", {"seats": 2})]


def publish(path, family, kept, change=lambda prompt: prompt):
    lines = [{"kind": "systemone-snapshot", "format": 1}]
    for request in REQUESTS:
        decision = decide(reference(family), request)
        prompts = [change(prompt) for prompt in reversed(decision.prompts)]
        both = {"prompts": [each.text for each in prompts], "tokens": [each.tokens for each in prompts]}
        lines.append({"body": request, "answers": decision.response["answers"], **{name: both[name] for name in kept}})
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


@pytest.mark.parametrize("family", ["openjev", "laya", "clef"])
def test_the_same_prompts_pass(family, cli, tmp_path):
    snapshot = publish(tmp_path / "training.jsonl", family, ["prompts", "tokens"])
    done = cli("compare", snapshot, write_probe(tmp_path, family), "--threads", 1)
    assert done.returncode == 0 and "PASS" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("kept", [["prompts"], ["tokens"], ["prompts", "tokens"]])
def test_a_typo_is_shown_by_its_byte_whatever_the_limits(kept, cli, tmp_path):
    def typo(prompt):
        text = prompt.text[:20] + "?" + prompt.text[20:]
        return replace(prompt, text=text, tokens=reference("openjev").engine.tokenize(text))

    snapshot = publish(tmp_path / "training.jsonl", "openjev", kept, typo)
    done = cli("compare", snapshot, write_probe(tmp_path, "openjev"), "--max-flips", 99)
    assert done.returncode == 1 and "prompts differ from byte 20" in done.stdout, done.stdout + done.stderr
    assert "in 3 of the requests; first on line 2" in done.stdout and "late bus" in done.stdout
    snapshot.chmod(0o600)
    done = cli("compare", snapshot, "probe-openjev.gguf")
    assert "prompts differ from byte 20" in done.stdout and "late bus" not in done.stdout


def test_the_same_text_in_other_tokens_is_told_apart(cli, tmp_path):
    snapshot = publish(
        tmp_path / "training.jsonl",
        "openjev",
        ["prompts", "tokens"],
        lambda p: replace(p, tokens=(*p.tokens[:5], 10**9)),
    )
    done = cli("compare", snapshot, write_probe(tmp_path, "openjev"))
    assert done.returncode == 1 and "token ids differ from token 5" in done.stdout


@pytest.mark.parametrize("is_replaced", [False, True])
def test_a_file_is_not_taken_for_the_servers_on_its_name_alone(is_replaced, cli, tmp_path):
    path = write_probe(tmp_path, "openjev")
    (tmp_path / "r.jsonl").write_text("\n".join(REQUESTS))
    with started(path) as server:
        if is_replaced:
            other = assemble(variants("lev")["main"]).write(tmp_path / "other.gguf")
            other.replace(path)
        done = cli("snapshot", server.client.url, "--requests", "r.jsonl", "--output", "s.jsonl")
    heading = json.loads((tmp_path / "s.jsonl").read_text().splitlines()[0])
    assert (heading["sha256"] is None, heading["noise_floor"] is None) == (is_replaced, is_replaced), done.stderr
