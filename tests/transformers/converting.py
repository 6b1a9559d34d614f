"""From a Transformers model to a GGUF file by llama.cpp's own converter, and from that file to a ModelFile."""

import subprocess
import sys

import gguf
import transformers
from systemone_conformance.targets.llama.source import pinned_source
from systemone_fixtures.models.file import ModelFile


def read(path):
    reader = gguf.GGUFReader(path)
    values = {key: field.contents() for key, field in reader.fields.items() if not key.startswith("GGUF.")}
    file = ModelFile(values.pop("general.architecture"))
    file.metadata = values
    for tensor in reader.tensors:
        file.put(tensor.name, tensor.data)
    return file


def gpt2_tokenizer():
    """The converter accepts only tokenizers that it knows. Its tree has this one's vocabulary, for its own tests."""
    metadata = read(pinned_source() / "models" / "ggml-vocab-gpt-2.gguf").metadata
    vocab = {text: token for token, text in enumerate(metadata["tokenizer.ggml.tokens"])}
    merges = [tuple(merge.split(" ")) for merge in metadata["tokenizer.ggml.merges"]]
    return transformers.GPT2Tokenizer(vocab=vocab, merges=merges)


def convert(model, tokenizer, folder):
    model.save_pretrained(folder / "saved")
    tokenizer.save_pretrained(folder / "saved")
    # Released checkpoints have a block that drafts tokens; Transformers builds none.
    options = ["--no-nextn"] if isinstance(model, transformers.Qwen3_5ForCausalLM) else []
    return convert_folder(folder / "saved", folder / "model.gguf", *options)


def run_converter(folder, path, *options, before=None):
    """`before` is Python that runs first, in the converter's process."""
    script = pinned_source() / "convert_hf_to_gguf.py"
    program = (
        ["-c", f"{before}\nimport runpy\nrunpy.run_path({str(script)!r}, run_name='__main__')"] if before else [script]
    )
    # -B: write nothing into the tree
    command = [sys.executable, "-B", *program, folder, "--outtype", "f32", "--outfile", path, *options]
    return subprocess.run(command, capture_output=True, text=True, cwd=script.parent)


def convert_folder(folder, path, *options, before=None):
    done = run_converter(folder, path, *options, before=before)
    assert done.returncode == 0, done.stderr[-2000:]
    return path
