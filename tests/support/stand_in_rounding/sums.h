// Products of float matrices, summed in float or in half precision.
#pragma once

#include "ggml-cpu.h"
#include "ggml-impl.h"
#include "rules.h"

#include <vector>

struct Matrix {
    int64_t rows = 0, columns = 0;
    std::vector<float> numbers;

    Matrix() = default;
    Matrix(int64_t rows, int64_t columns) : rows(rows), columns(columns), numbers(rows * columns) {}

    float * operator[](int64_t row) { return numbers.data() + row * columns; }

    void resize(int64_t new_rows, int64_t new_columns) {
        rows = new_rows;
        columns = new_columns;
        numbers.resize(rows * columns);
    }
};

static ggml_tensor tensor_of(float * numbers, int64_t rows, int64_t columns) {
    ggml_tensor tensor{};
    tensor.type = GGML_TYPE_F32;
    tensor.data = numbers;
    for (int axis = 0; axis < GGML_MAX_DIMS; axis++) {
        tensor.ne[axis] = axis == 0 ? columns : axis == 1 ? rows : 1;
        tensor.nb[axis] = axis == 0 ? sizeof(float) : tensor.nb[axis - 1] * tensor.ne[axis - 1];
    }
    return tensor;
}

// Here and below, `out` has a row for each input, and a column for each row of weights.
static void sum_in_float(ggml_backend_t cpu, float * weights, Matrix & inputs, Matrix & out) {
    ggml_tensor left = tensor_of(weights, out.columns, inputs.columns);
    ggml_tensor right = tensor_of(inputs[0], inputs.rows, inputs.columns);
    ggml_tensor product = tensor_of(out[0], out.rows, out.columns), *nodes = &product;
    product.op = GGML_OP_MUL_MAT;
    product.flags = GGML_TENSOR_FLAG_COMPUTE;
    product.src[0] = &left;
    product.src[1] = &right;
    ggml_cgraph graph{};
    graph.n_nodes = 1;
    graph.nodes = &nodes;
    GGML_ASSERT(ggml_backend_graph_compute(cpu, &graph) == GGML_STATUS_SUCCESS);
}

constexpr int STRIP = 64;  // as many sums as the processor's registers hold

// One step of a tensor core: it adds some rows, each times its factor, to a strip of sums, and rounds only then.
static void add_rows(float * sums, const float * factors, const float * rows, int64_t stride, int count, bool in_half) {
    // Left to itself, GCC makes this many times slower.
    typedef float Eight __attribute__((vector_size(32), aligned(4), may_alias));
    Eight strip[STRIP / 8] = {};
    for (int row = 0; row < count; row++) {
        for (int i = 0; i < STRIP / 8; i++) {
            strip[i] += factors[row] * reinterpret_cast<const Eight *>(rows + row * stride)[i];
        }
    }
    for (int i = 0; i < STRIP / 8; i++) {
        reinterpret_cast<Eight *>(sums)[i] += strip[i];
    }
    round_to(in_half ? Format::F16 : Format::F32, sums, STRIP);
}

static void sum_in_half_by_tile(Matrix & weights, Matrix & inputs, Matrix & out) {
    constexpr int STEP = 16;
    for (int64_t first = 0; first < weights.rows; first += STRIP) {
        const int rows = std::min<int64_t>(STRIP, weights.rows - first);
        Matrix sums(inputs.rows, STRIP), tile(STEP, STRIP);
        for (int64_t start = 0; start < weights.columns; start += STEP) {
            const int terms = std::min<int64_t>(STEP, weights.columns - start);
            for (int row = 0; row < rows; row++) {
                for (int term = 0; term < terms; term++) {
                    tile[term][row] = weights[first + row][start + term];
                }
            }
            for (int64_t token = 0; token < inputs.rows; token++) {
                add_rows(sums[token], inputs[token] + start, tile[0], STRIP, terms, true);
            }
        }
        for (int64_t token = 0; token < inputs.rows; token++) {
            std::copy_n(sums[token], rows, out[token] + first);
        }
    }
}

// A row goes to the fewest warps, of at most 8, that need the fewest rounds. A warp has 64 sums.
static void sum_in_half_by_thread(Matrix & weights, Matrix & inputs, Matrix & out) {
    const int64_t length = weights.columns, rounds = (length + 511) / 512;
    const int64_t lanes = (length + 64 * rounds - 1) / (64 * rounds) * 64;
    for (int64_t token = 0; token < inputs.rows; token++) {
        for (int64_t row = 0; row < weights.rows; row++) {
            float sums[512] = {}, total = 0;
            for (int64_t start = 0; start < length; start += lanes) {
                const float *left = weights[row] + start, *right = inputs[token] + start;
                for (int64_t lane = 0; lane < std::min(lanes, length - start); lane++) {
                    sums[lane] = half(sums[lane] + left[lane] * right[lane]);
                }
            }
            for (int64_t lane = 0; lane < lanes; lane++) {
                total += sums[lane];
            }
            out[token][row] = total;
        }
    }
}

static void multiply(ggml_backend_t cpu, Sum sum, Matrix & weights, Matrix & inputs, Matrix & out) {
    out.resize(inputs.rows, weights.rows);
    switch (sum) {
        case Sum::IN_FLOAT: sum_in_float(cpu, weights[0], inputs, out); break;
        case Sum::IN_HALF_BY_TILE: sum_in_half_by_tile(weights, inputs, out); break;
        case Sum::IN_HALF_BY_THREAD: sum_in_half_by_thread(weights, inputs, out); break;
    }
}
