// Which kernel ggml-metal chooses on Apple silicon without the tensor API, and how that kernel rounds.
// Names in brackets are its files.
#pragma once

#include "rules.h"

#include <cmath>

namespace metal {

// [ggml-metal-common.cpp]
static bool takes_few_token_kernel(const ggml_tensor * weights, const ggml_tensor * inputs) {
    const int64_t tokens = inputs->ne[1];
    const bool by_block = weights->type == GGML_TYPE_Q4_0 || (weights->type == GGML_TYPE_Q8_0 && tokens <= 8);
    // With fewer tokens than this, every kernel would compute alike.
    const int fewest = weights->type == GGML_TYPE_Q4_K ? 3 : 2;
    return inputs->type == GGML_TYPE_F32 && fewest <= tokens && tokens <= 16 &&
           weights->ne[0] % (by_block ? 32 : 64) == 0;
}

static Product product(const ggml_tensor * node, int64_t tokens) {
    const ggml_tensor *weights = node->src[0], *inputs = node->src[1];
    const bool has_experts = node->op == GGML_OP_MUL_MAT_ID;
    Product rule;
    if (!has_experts && takes_few_token_kernel(weights, inputs)) {  // [mul_mv_mma.metal]
        if (is_among(weights->type, {GGML_TYPE_Q4_1, GGML_TYPE_Q4_K})) {
            rule.factors = Factors::SIXTEENTH_IN_HALF;
        }
    } else if (has_experts ? inputs->ne[2] >= 32 && weights->ne[0] >= 64 : tokens > 8 && weights->ne[0] >= 32) {
        // [mul_mm.metal, dequantize.h]
        rule.weights = rule.inputs = weights->type == GGML_TYPE_BF16 ? Format::BF16 : Format::F16;
        if (is_among(weights->type, {GGML_TYPE_Q4_0, GGML_TYPE_Q4_1, GGML_TYPE_Q4_K})) {
            rule.factors = Factors::SIXTEENTH_IN_HALF;
        }
    }
    return rule;
}

// [fa_f16.metal, fa_vec_f16.metal]
static Attention attention(const ggml_tensor * node) {
    const bool by_vector_kernel = node->src[0]->ne[1] < 20 && node->src[0]->ne[0] % 32 == 0;
    if (node->src[1]->type == GGML_TYPE_BF16 && !by_vector_kernel) {
        return {{Format::BF16, Format::BF16}, Scaled::SCORES, Format::BF16, Format::F32, 8};
    }
    return {{Format::F16, Format::F16}, Scaled::SCORES, Format::F16};
}

// [rope.metal] With fast math a power goes through a logarithm.
static float frequency(float base, int dimensions, int pair) {
    return std::exp2(-1.0f / dimensions * (2 * pair) * std::log2(base));
}

constexpr Rules RULES = {product, attention, frequency};

}  // namespace metal
