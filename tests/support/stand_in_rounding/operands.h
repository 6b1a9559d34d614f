// A row of weights or of inputs, as floats that hold what the kernel would multiply.
//
// Some kernels multiply a group's offset by a stored sum of its inputs, which is a little off. For these, a row has one
// more column for each group: the offset among the weights, and the sum's error among the inputs.
#pragma once

#define GGML_COMMON_DECL_CPP
#include "ggml-common.h"
#include "rules.h"

#include <cmath>

static int group_of(ggml_type type) { return type == GGML_TYPE_Q2_K ? 16 : 32; }

static int64_t columns_of(const Product & rule, const ggml_tensor * weights) {
    return weights->ne[0] + (rule.block_sum == BlockSum::EXACT ? 0 : weights->ne[0] / group_of(weights->type));
}

static char * row_of(const ggml_tensor * tensor, int64_t i1, int64_t i2 = 0, int64_t i3 = 0) {
    return static_cast<char *>(tensor->data) + i1 * tensor->nb[1] + i2 * tensor->nb[2] + i3 * tensor->nb[3];
}

// Several slices of `many` share one of `few`, as heads share their keys.
static int64_t shared(int64_t index, int axis, const ggml_tensor * many, const ggml_tensor * few) {
    return index / (many->ne[axis] / few->ne[axis]);
}

static void decode(const ggml_tensor * tensor, const char * row, float * out) {
    if (tensor->type == GGML_TYPE_F32) {
        memcpy(out, row, tensor->ne[0] * sizeof(float));
    } else {
        ggml_get_type_traits(tensor->type)->to_float(row, out, tensor->ne[0]);
    }
}

struct Group {
    float block_scale, multiple, offset;  // its scale is the product of the first two
};

template <typename Block> static Group group_with_six_bits(const char * row, int64_t index) {
    const Block & block = reinterpret_cast<const Block *>(row)[index / 8];
    const int place = index % 8;
    const auto field = [&](int which) {  // 0 for the scale's multiple, 1 for the offset's
        const uint8_t shared = block.scales[4 * which + place % 4];
        return place < 4 ? shared % 64 : shared / 64 * 16 + (block.scales[4 + place] >> 4 * which) % 16;
    };
    const auto & both = block.data.data;
    return {ggml_fp16_to_fp32(both.d), float(field(0)), ggml_fp16_to_fp32(both.dmin) * field(1)};
}

static Group group_at(ggml_type type, const char * row, int64_t index) {
    // A block of 32 starts with its scale, and then its minimum if it has one.
    const auto leading = [&](int which) {
        return ggml_fp16_to_fp32(reinterpret_cast<const ggml_fp16_t *>(row + index * ggml_type_size(type))[which]);
    };
    switch (type) {
        case GGML_TYPE_Q4_0: return {leading(0), 1, 8 * leading(0)};
        case GGML_TYPE_Q5_0: return {leading(0), 1, 16 * leading(0)};
        case GGML_TYPE_Q4_1:
        case GGML_TYPE_Q5_1: return {leading(0), 1, -leading(1)};
        case GGML_TYPE_Q4_K: return group_with_six_bits<block_q4_K>(row, index);
        case GGML_TYPE_Q5_K: return group_with_six_bits<block_q5_K>(row, index);
        case GGML_TYPE_Q2_K: {
            const block_q2_K & block = reinterpret_cast<const block_q2_K *>(row)[index / 16];
            const auto & both = block.data.data;
            const uint8_t fields = block.scales[index % 16];
            return {ggml_fp16_to_fp32(both.d), float(fields % 16), ggml_fp16_to_fp32(both.dmin) * (fields / 16)};
        }
        default: GGML_ABORT("the offsets of %s are not known", ggml_type_name(type));
    }
}

// Rounds the factors of a group's decoded weights, and returns its offset.
static float round_factors(Factors factors, ggml_type type, const char * row, int64_t index, float * weights) {
    const Group group = group_at(type, row, index);
    const float exact = group.block_scale * group.multiple;
    float scale = exact, offset = group.offset;
    int first = 0, end = group_of(type);
    if (factors == Factors::IN_HALF) {
        scale = half(scale);
        offset = half(offset);
    } else if (factors == Factors::SIXTEENTH_IN_HALF) {
        scale = 16 * half(group.block_scale / 16) * group.multiple;
        first = type != GGML_TYPE_Q4_K ? end / 2 : index % 2 ? 0 : end;
    }
    const float change = exact == 0 ? 1 : scale / exact;
    for (int i = first; i < end; i++) {
        weights[i] = (weights[i] + group.offset) * change - offset;
    }
    return offset;
}

static void read_weights(const Product & rule, const ggml_tensor * weights, const char * row, float * out) {
    const int64_t length = weights->ne[0], size = group_of(weights->type);
    decode(weights, row, out);
    if (rule.factors != Factors::EXACT || rule.block_sum != BlockSum::EXACT) {
        for (int64_t index = 0; index < length / size; index++) {
            const float offset = round_factors(rule.factors, weights->type, row, index, out + index * size);
            if (rule.block_sum != BlockSum::EXACT) {
                out[length + index] = offset;
            }
        }
    }
    round_to(rule.weights, out, length);
}

static void quantize_block(const Product & rule, const ggml_tensor * weights, float * row, int64_t start) {
    const int size = group_of(weights->type);
    float largest = 0;
    for (int i = 0; i < rule.block; i++) {
        largest = std::max(largest, std::fabs(row[start + i]));
    }
    const float scale = largest / 127, stored = rule.block_scale_in_half ? half(scale) : scale;
    for (int64_t first = start; first < start + rule.block; first += size) {
        float before = 0, integers = 0;
        for (int64_t i = first; i < first + size; i++) {
            const float integer = scale == 0 ? 0 : std::round(row[i] / scale);
            before += row[i];
            integers += integer;
            row[i] = integer * stored;
        }
        if (rule.block_sum != BlockSum::EXACT) {
            const float sum = rule.block_sum == BlockSum::IN_HALF ? half(integers * scale) : before;
            const bool is_stored = weights->type != GGML_TYPE_Q2_K || first % 128 < 96;  // there is room for only six
            row[weights->ne[0] + first / size] = is_stored ? integers * stored - sum : 0;
        }
    }
}

static void round_inputs(const Product & rule, const ggml_tensor * weights, float * row) {
    round_to(rule.inputs, row, weights->ne[0]);
    for (int64_t start = 0; rule.block && start < weights->ne[0]; start += rule.block) {
        quantize_block(rule, weights, row, start);
    }
}
