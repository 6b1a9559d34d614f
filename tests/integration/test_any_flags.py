"""A right server passes under any flags of llama-server's README that do not change the model."""

import shlex

import pytest
from systemone_conformance.targets.llama.build import build

# Each line has several flags that have nothing to do with each other, so that few runs try them all.
SIZES = [
    "-np 4 -c 4096",
    "-ub 512",
    "-c 512",
    "-ub 64 -b 64",
    "-ub 48 -c 256 -np 2",
    "-b 256",
    "-c 16384 -ub 4096 -b 4096",
    "-np 1",
    "-np 16 -kvu",
    "-np 3 -no-kvu -c 3000",
    "--kv-unified-per-slot 768",
]
OTHERS = [
    "-t 2 -tb 1 --poll 0 --prio -1",
    "-t 1 -C 1 --cpu-strict 1 --threads-http 1 --numa isolate",
    "-fa off --no-repack --no-host",
    "-fa on --swa-full -nkvo --no-op-offload",
    "-ctk q8_0 -ctv q8_0",
    "-ctk bf16 -ctv bf16",
    "-ctk q5_1 -fa off",
    "-ctk f32 -ctv f32",
    "-lm none --check-tensors",
    "-lm mlock --no-warmup --fit off",
    "-ngl 0 -dev none -sm none -cmoe -ncffn 1 -ot ffn_up=CPU",
    "-fitt 512 -fitc 512 --offline --no-perf",
    "-cram 128 -ctxcp 0 -cms 0 --cache-reuse 16",
    "--no-cache-prompt -sps 0 -nocb",
    "--context-shift --keep 8",
    "-n 1",
    "--temp 0 --top-k 1 --top-p 0.5 --min-p 0.2 -s 7 --repeat-penalty 1.3",
    "--ignore-eos -l 65+5 -bs -r stop -sp",
    "--api-prefix /llm --no-webui",
    "--api-key first,second --metrics --props --no-slots",
    "--host 0.0.0.0 --port 9 -a mine --tags a,b --reuse-port -to 30",
    "--log-disable",
    "--log-file {folder}/server.log --log-jsonl -lv 1",
    "-v --log-colors on --no-log-prefix --no-log-timestamps",
    "--no-jinja --chat-template chatml --no-prefill-assistant",
    "--slot-save-path {folder} --media-path {folder} --sleep-idle-seconds 1",
    "--no-mmproj",
    "--no-mmproj-offload --mtmd-batch-max-tokens 64",
    "--embeddings --embd-normalize -1",
    "--grammar 'root ::= \"a\"' --presence-penalty 1",
    "--spec-type ngram-simple",
    "-m {folder}/mine.gguf --mmproj {folder}/mmproj.gguf",
]
ONE_OF_EACH_KIND = ("openjev", "laya", "json")
FOR_SIZES = (*ONE_OF_EACH_KIND, "kev", "nimble", "vllm-decision2", "lfm2-d1-omni", "openbmb-minicpm-ocr-jev")


@pytest.mark.thorough
@pytest.mark.parametrize("flags", [*SIZES, *OTHERS])
def test_a_right_server_passes(flags, cli, tmp_path):
    families = [f"--family={name}" for name in (FOR_SIZES if flags in SIZES else ONE_OF_EACH_KIND)]
    words = shlex.split(flags.format(folder=tmp_path))
    done = cli("check", "--server", build() / "llama-server", *families, "--jobs", 1, "--", *words)
    assert done.returncode == 0, done.stdout + done.stderr
    assert not (tmp_path / "server.log").exists()
