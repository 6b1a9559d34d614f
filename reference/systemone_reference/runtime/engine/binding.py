"""This module loads llama-cpp-python, and adds the three staging calls that it lacks."""

import ctypes
import importlib
import os
from collections import deque
from typing import Any

from . import find_libraries

_folder = find_libraries()
if _folder is None:
    raise ImportError("llama.cpp's libraries are missing: run `systemone-conformance build` once")
os.environ["LLAMA_CPP_LIB_PATH"] = str(_folder)
os.environ.setdefault("MTMD_CPP_LIB", str(_folder))

# Typed as Any: the binding's annotations describe C types, not what ctypes accepts for them.
llama: Any = importlib.import_module("llama_cpp.llama_cpp")
mtmd: Any = importlib.import_module("llama_cpp.mtmd_cpp")


def _staging(mangled_name: str, result: Any, *arguments: Any) -> Any:
    """These are exported under their C++ names, as GCC and Clang write them."""
    return ctypes.CFUNCTYPE(result, ctypes.c_void_p, *arguments)((mangled_name, llama._lib))


set_decision_order = _staging(
    "_Z34llama_batch_ext_set_decision_orderP15llama_batch_exti20llama_decision_order",
    ctypes.c_bool,
    ctypes.c_int32,
    ctypes.c_int,
)
set_decision_group = _staging(
    "_Z34llama_batch_ext_set_decision_groupP15llama_batch_extii", ctypes.c_bool, ctypes.c_int32, ctypes.c_int32
)
decision_label = _staging("_Z26llama_model_decision_labelPK11llama_modelj", ctypes.c_char_p, ctypes.c_uint32)
set_abort_callback = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(("ggml_set_abort_callback", llama._lib))

errors: deque[str] = deque(maxlen=20)  # llama.cpp's latest errors; the rest of its log is dropped


def _keep_errors(level: int, text: bytes, _: object) -> None:
    if level == 4:  # GGML_LOG_LEVEL_ERROR
        errors.append(text.decode(errors="replace").strip())


_log = llama.llama_log_callback(_keep_errors)
llama.llama_log_set(_log, None)
mtmd.mtmd_helper_log_set(_log, None)
llama.llama_backend_init()
