"""The served reference, misbehaving as a process: scripted_server.py MODE MODEL PORT"""

import os
import sys
import time

from systemone_reference import load, respond
from systemone_reference.server import make_server


def main(mode, path, port):
    if mode == "no-kev" and "kev" in path.rpartition("/")[2]:
        sys.exit("unknown model type")
    model = load(path, os.environ.get("LLAMA_ARG_MMPROJ"), revision="earlier" if mode == "earlier" else "pinned")

    def answer(body):
        if mode == "fragile" and b"-12.5" in body:
            print("last words", flush=True)
            os._exit(7)
        if mode == "fragile" and b"0.00012" in body:
            time.sleep(600)
        return respond(model, body)

    make_server(answer, int(port)).serve_forever()


if __name__ == "__main__":
    main(*sys.argv[1:])
