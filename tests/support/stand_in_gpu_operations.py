"""Single ggml operations on the stand-in device, from NumPy arrays. Use them only through `on_stand_in`."""

import ctypes
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from ctypes import c_bool, c_char_p, c_float, c_int, c_int64, c_size_t, c_void_p

import gguf
import numpy as np

F32, F16, I32 = (gguf.GGMLQuantizationType[name] for name in ("F32", "F16", "I32"))
NEOX = 2


def on_stand_in(library):
    """An executor for this module's functions. It is another process, so that this one's ggml gains no device."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _load, (library,))


def product(rounding, weights, inputs, kind=F32):
    """Weights of another type than F32 are given as they are stored."""
    graph = _Graph()
    return graph.run(rounding, "mul_mat", [graph.tensor(weights, kind), graph.tensor(inputs)], (len(inputs), -1))


def attention(rounding, queries, keys, values, kind=F16):
    """One head, with no mask and a scale of 1."""
    graph = _Graph()
    tensors = [graph.tensor(queries), graph.tensor(keys, kind), graph.tensor(values, kind), c_void_p()]
    return graph.run(rounding, "flash_attn_ext", [*tensors, c_float(1), c_float(0), c_float(0)], queries.shape)


def rotation(rounding, rows, positions):
    """Each half of a row is paired with the other, and the base is 10,000."""
    graph = _Graph()
    tensors = [graph.tensor(rows[:, None]), graph.tensor(np.int32(positions), I32)]
    return graph.run(rounding, "rope", [*tensors, c_int(rows.shape[1]), c_int(NEOX)], rows.shape)


def _load(library):
    global _ggml
    os.environ["STAND_IN_DEVICES"] = "GPU=stand-in"
    _ggml = ctypes.CDLL(library)


def _call(name, *arguments, returns=c_void_p):
    function = getattr(_ggml, f"ggml_{name}")
    function.restype = returns
    result = function(*arguments)
    return c_void_p(result) if returns is c_void_p else result


class _Parameters(ctypes.Structure):
    _fields_ = (("size", c_size_t), ("buffer", c_void_p), ("no_alloc", c_bool))


class _Graph:
    def __init__(self):
        self.context = _call("init", _Parameters(1 << 26, None, False))

    def tensor(self, array, kind=F32):
        array = np.ascontiguousarray(array, np.float32 if kind == F32 else None)
        shape = gguf.quant_shape_from_byte_shape(array.view(np.uint8).shape, kind)[::-1]
        tensor = _call("new_tensor", self.context, c_int(kind), len(shape), (c_int64 * len(shape))(*shape))
        ctypes.memmove(_call("get_data", tensor), array.ctypes.data, array.nbytes)
        return tensor

    def run(self, rounding, operation, arguments, shape):
        os.environ["STAND_IN_ROUNDING"] = rounding
        backend, graph = _call("backend_init_by_name", c_char_p(b"GPU"), None), _call("new_graph", self.context)
        node = _call(operation, self.context, *arguments)
        _call("build_forward_expand", graph, node)
        assert _call("backend_graph_compute", backend, graph, returns=c_int) == 0
        result = ctypes.string_at(_call("get_data", node), _call("nbytes", node, returns=c_size_t))
        _call("backend_free", backend)
        _call("free", self.context)
        return np.frombuffer(result, np.float32).reshape(shape)
