"""This program runs the converter on many folders, with its default options. Starting it takes longer than a folder.

Its arguments are the converter's script, and a JSON object that gives each folder's pre-tokenizer. The converter knows
that by a hash of the released tokens, which ours are not. Each file is written beside its folder, as model.gguf.
"""

import json
import runpy
import sys
from pathlib import Path
from unittest.mock import patch


def convert(script, folder, pre_tokenizer):
    base = folder / "base"  # of an adapter, for which the converter would ask the hub
    with (
        patch("conversion.base.TextModel.get_vocab_base_pre", return_value=pre_tokenizer),
        patch("huggingface_hub.snapshot_download", return_value=base),
        patch("huggingface_hub.hf_hub_download", return_value=base / "config.json"),
        patch("sys.argv", [str(script), str(folder), "--outfile", str(folder.parent / "model.gguf")]),
    ):
        runpy.run_path(str(script), run_name="__main__")


if __name__ == "__main__":
    script, folders = Path(sys.argv[1]), json.loads(sys.argv[2])
    sys.path[:0] = [str(script.parent), str(script.parent / "gguf-py")]  # the tree's own, and not the installed one
    for folder, pre_tokenizer in folders.items():
        convert(script, Path(folder), pre_tokenizer)
