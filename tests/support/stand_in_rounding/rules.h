// The words in which cuda.h and metal.h say how a kernel rounds. The defaults round nothing.
#pragma once

#include "formats.h"
#include "ggml.h"

enum class Sum {
    IN_FLOAT,
    IN_HALF_BY_TILE,    // one running sum, rounded after every 16 terms
    IN_HALF_BY_THREAD,  // many running sums, rounded after every term, and added up in float
};

// A quantized weight is scale * integer - offset. This is what becomes of the two.
enum class Factors {
    EXACT,
    IN_HALF,
    SIXTEENTH_IN_HALF,  // for the upper four bits of a byte, the block's scale is divided by 16 in half precision
};

// What the weights' offsets are multiplied by.
enum class BlockSum {
    EXACT,        // the sum of a block of quantized inputs
    IN_HALF,      // the same, rounded
    UNQUANTIZED,  // the sum of the block as it was
};

struct Product {
    Format weights = Format::F32, inputs = Format::F32;
    Sum sum = Sum::IN_FLOAT;
    Factors factors = Factors::EXACT;
    int block = 0;  // this many inputs share a scale, and are quantized to 8 bits
    bool block_scale_in_half = false;
    BlockSum block_sum = BlockSum::EXACT;
};

enum class Scaled { SCORES, QUERIES, QUERIES_IN_HALF };

struct Attention {
    Product scores;  // the keys are its weights, and the queries its inputs
    Scaled scaled = Scaled::SCORES;
    Format values = Format::F32, probabilities = Format::F32;
    int keys_per_rounding = 0;  // of the weighted sum of values, to half precision; 0 for never
    float headroom = 0;         // added to the largest score, which keeps that sum smaller
};

struct Rules {
    // `tokens` are those that meet one matrix, which for MUL_MAT_ID are only some.
    Product (*product)(const ggml_tensor * node, int64_t tokens);
    Attention (*attention)(const ggml_tensor * node);
    float (*frequency)(float base, int dimensions, int pair);
};

static bool is_among(ggml_type type, std::initializer_list<ggml_type> types) {
    return std::find(types.begin(), types.end(), type) != types.end();
}
