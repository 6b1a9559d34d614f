// Which kernel ggml-cuda chooses on an H100, and how that kernel rounds. Names in brackets are its files.
#pragma once

#include "rules.h"

#include <cmath>

namespace cuda {

constexpr int MULTIPROCESSORS = 132;

static bool fits_tiles(const ggml_tensor * weights) {
    return weights->ne[0] * ggml_type_size(weights->type) % 128 == 0 && weights->ne[1] % 32 == 0;
}

static bool takes_vector_kernel(const ggml_tensor * weights, int64_t tokens, bool one_matrix) {
    const int64_t length = weights->ne[0], rows = weights->ne[1];
    if (length % 2 || !is_among(weights->type, {GGML_TYPE_F32, GGML_TYPE_F16, GGML_TYPE_BF16})) {
        return false;
    }
    if (weights->type == GGML_TYPE_F32) {
        return tokens <= 3;
    }
    const bool has_few_rows = weights->type == GGML_TYPE_BF16 && length >= 1024 && tokens <= 5 &&
                              rows * tokens * 256 <= MULTIPROCESSORS * std::min<int64_t>(length, 4096);
    return (rows <= 512 || one_matrix) && (has_few_rows || tokens <= (fits_tiles(weights) ? 1 : 8));
}

// [mmvf.cu]
static Product by_vector_kernel(ggml_type type, ggml_prec asked) {
    const bool in_half = type == GGML_TYPE_F16 && asked == GGML_PREC_UNDEFINED;
    return in_half ? Product{Format::F16, Format::F16, Sum::IN_HALF_BY_THREAD} : Product{};
}

// [mmf.cuh] It hands floats to the tensor cores unconverted, and they ignore the low bits.
static Product by_tile_kernel(ggml_type type) {
    const Format format = type == GGML_TYPE_F32 ? Format::TF32_TRUNCATED
                        : type == GGML_TYPE_F16 ? Format::F16
                                                : Format::BF16;
    return {format, format};
}

// [ggml-cuda.cu]
static Product by_cublas(ggml_type type, ggml_prec asked) {
    if (type == GGML_TYPE_F32 || asked == GGML_PREC_F32) {
        return {Format::TF32, Format::TF32};
    }
    if (type == GGML_TYPE_BF16 || asked == GGML_PREC_BF16) {
        return {Format::BF16, Format::BF16};
    }
    return {Format::F16, Format::F16, Sum::IN_HALF_BY_TILE};
}

static bool takes_few_token_kernel(const ggml_tensor * weights, int64_t tokens, bool has_experts) {
    const ggml_type type = weights->type;
    const int fewest = is_among(type, {GGML_TYPE_Q3_K, GGML_TYPE_Q5_K})                   ? 3
                     : is_among(type, {GGML_TYPE_Q4_K, GGML_TYPE_Q6_K, GGML_TYPE_IQ4_NL}) ? 4
                     : is_among(type, {GGML_TYPE_Q8_0, GGML_TYPE_IQ3_S})                  ? 5
                     : type == GGML_TYPE_IQ4_XS                                           ? 6
                                                                                          : 0;
    const bool suits = has_experts ? tokens > 8 : tokens >= fewest && weights->ne[0] >= 2048;
    return fewest && suits && tokens <= 24 && weights->ne[0] % (type == GGML_TYPE_Q6_K || tokens > 16 ? 256 : 512) == 0;
}

static Product quantized(const ggml_tensor * weights, int64_t tokens, bool has_experts) {
    const ggml_type type = weights->type;
    const bool is_few = takes_few_token_kernel(weights, tokens, has_experts);
    Product rule;
    rule.block = 32;
    if (tokens <= 8 && !is_few) {  // [mmvq.cu, vecdotq.cuh]
        rule.block_scale_in_half = true;
        if (is_among(type, {GGML_TYPE_Q4_0, GGML_TYPE_Q4_1, GGML_TYPE_Q5_0, GGML_TYPE_Q5_1})) {
            rule.block_sum = BlockSum::IN_HALF;
        }
    } else if (is_among(type, {GGML_TYPE_Q2_K, GGML_TYPE_Q4_K, GGML_TYPE_Q5_K, GGML_TYPE_Q4_1, GGML_TYPE_Q5_1})) {
        // [mmq.cuh, mmq-load-tiles.cuh, mmq-few.cu]
        rule.block = type == GGML_TYPE_Q2_K ? 64 : 32;
        rule.block_scale_in_half = true;
        rule.block_sum = BlockSum::IN_HALF;
        rule.factors = is_few ? Factors::EXACT : Factors::IN_HALF;
    } else {
        rule.block_scale_in_half = is_among(type, {GGML_TYPE_Q4_0, GGML_TYPE_IQ1_S});
    }
    return rule;
}

static Product product(const ggml_tensor * node, int64_t tokens) {
    const ggml_tensor *weights = node->src[0], *inputs = node->src[1];
    const bool has_experts = node->op == GGML_OP_MUL_MAT_ID;
    const int64_t all_tokens = inputs->ne[has_experts ? 2 : 1];
    const ggml_prec asked = ggml_prec_get_acc(node);
    if (inputs->type != GGML_TYPE_F32 || weights->type == GGML_TYPE_F8_E4M3) {
        return by_cublas(weights->type, asked);
    }
    if (ggml_is_quantized(weights->type)) {
        return quantized(weights, all_tokens, has_experts);
    }
    if (has_experts && fits_tiles(weights) && all_tokens <= (weights->ne[1] <= 1024 ? 512 : 128)) {
        return by_tile_kernel(weights->type);
    }
    if (takes_vector_kernel(weights, tokens, has_experts || ggml_is_matrix(weights))) {
        return by_vector_kernel(weights->type, asked);
    }
    if (weights->type == GGML_TYPE_F32 && weights->ne[1] == 1 && tokens > 8 && ggml_is_matrix(node)) {
        return {};  // the vector kernel again, with the operands swapped
    }
    return tokens <= 16 && fits_tiles(weights) ? by_tile_kernel(weights->type) : by_cublas(weights->type, asked);
}

// [fattn.cu]
static bool attends_by_vector_kernel(const ggml_tensor * node) {
    const ggml_tensor *queries = node->src[0], *keys = node->src[1], *values = node->src[2], *mask = node->src[3];
    const int64_t width = queries->ne[0], tokens = queries->ne[1], group = queries->ne[2] / keys->ne[2];
    if (node->src[5] || (width != 64 && width != 128 && width != 256) || keys->ne[1] % 256) {
        return false;
    }
    if (ggml_is_quantized(keys->type) || ggml_is_quantized(values->type)) {
        return tokens <= 2;
    }
    const bool prefers_tiles = queries->ne[3] > 1 || (group > 4 && (width == 256 || keys->ne[1] >= 8192));
    return tokens == 1 && !(prefers_tiles && group > 1 && mask);
}

static Attention attention(const ggml_tensor * node) {
    if (!attends_by_vector_kernel(node)) {  // [fattn-mma-f16.cuh]
        return {{Format::F16, Format::F16}, Scaled::QUERIES_IN_HALF, Format::F16, Format::F16, 16, std::log(8.0f)};
    }
    // [fattn-vec.cuh] A default build has it for only some types, and converts the others.
    const ggml_type type = node->src[1]->type;
    Attention rule{{}, Scaled::QUERIES};
    if (type != node->src[2]->type || !is_among(type, {GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_0})) {
        rule.scores.weights = rule.values = Format::F16;
    } else if (ggml_is_quantized(type)) {
        rule.scores.block = 32;
        rule.scores.block_sum = type == GGML_TYPE_Q4_0 ? BlockSum::UNQUANTIZED : BlockSum::EXACT;
    }
    return rule;
}

// [rope.cu] With fast math a power goes through a logarithm, of which this keeps 22 binary places.
static float frequency(float base, int dimensions, int pair) {
    const double ratio = std::pow(base, -2.0f / dimensions);
    const float logarithm = std::trunc(std::log2(ratio) * 0x1p22) * 0x1p-22;
    return std::exp2(pair * logarithm);
}

constexpr Rules RULES = {product, attention, frequency};

}  // namespace cuda
