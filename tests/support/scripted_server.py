"""The served reference, misbehaving as a process: scripted_server.py MODE MODEL PORT [MMPROJ]"""

import json
import os
import signal
import sys
import time
from pathlib import Path

from serving import probe_in  # a second file beside this one, as most ports have
from systemone_fixtures.references import reference
from systemone_reference import Refusal, respond
from systemone_reference.runtime.server import make_server


def main(mode, path, port, mmproj=None):
    family, variant = probe_in(Path(path))
    if mode == "no-kev" and family == "kev":
        sys.exit("unknown model type")
    if mode == "segfault" and (family == "json" or variant == "zero-temperature"):
        os.kill(os.getpid(), signal.SIGSEGV)
    if mode == "environment":
        Path("environment.json").write_text(json.dumps(dict(os.environ)))
    model = reference("openjev" if family == "json" else family, variant, "both" if mmproj else None)
    loaded_at = time.monotonic() + (0.5 if mode == "listens-first" else 0)

    def answer(body):
        if time.monotonic() < loaded_at:
            return Refusal("loading", 503, "unavailable_error").reply
        if mode == "fragile" and b"-12.5" in body:
            print("last words", flush=True)
            os._exit(7)
        if mode == "fragile" and b"0.00012" in body:
            time.sleep(600)
        return respond(model, body)

    make_server(answer, int(port)).serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
