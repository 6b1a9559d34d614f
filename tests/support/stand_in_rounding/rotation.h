// ROPE, with the angles of fast math.
#pragma once

#include "ggml-impl.h"
#include "operands.h"

#include <vector>

// A GPU's sine takes turns, not radians. The conversion is in float, so its error grows with the angle.
static double reduced(float angle) {
    const double exact = double(angle) * float(0.5 / M_PI);
    const float nearest = exact;
    const float turns = std::fabs(nearest) > std::fabs(exact) ? std::nextafter(nearest, 0.0f) : nearest;
    return 2 * M_PI * (turns - std::trunc(turns));
}

struct Pair {
    int axis;  // which of a token's positions turns it
    float frequency;
};

static Pair pair_at(const Rules & rules, const ggml_tensor * node, int index) {
    const int32_t dimensions = node->op_params[1], mode = node->op_params[2], *sections = node->op_params + 11;
    int axis = 0, power = index;
    if (mode & GGML_ROPE_TYPE_MROPE) {
        int place = index % (sections[0] + sections[1] + sections[2] + sections[3]);
        if (mode == GGML_ROPE_TYPE_IMROPE) {
            axis = place / 3 < sections[place % 3] ? place % 3 : 3;
        } else {
            while (place >= sections[axis]) {
                place -= sections[axis++];
            }
            power = mode == GGML_ROPE_TYPE_VISION ? place : index;
        }
    }
    return {axis, rules.frequency(ggml_get_op_params_f32(node, 5), dimensions, power)};
}

static void compute_rotation(ggml_backend_t, const Rules & rules, ggml_tensor * node) {
    const int32_t dimensions = node->op_params[1], mode = node->op_params[2], skipped = node->op_params[15];
    const float stretch = ggml_get_op_params_f32(node, 6), size = ggml_get_op_params_f32(node, 8);
    const auto * positions = static_cast<const int32_t *>(node->src[1]->data);
    const auto * divisors = node->src[2] ? static_cast<const float *>(node->src[2]->data) : nullptr;
    const int count = mode == GGML_ROPE_TYPE_VISION ? dimensions : dimensions / 2;
    const int stride = mode == GGML_ROPE_TYPE_NORMAL ? 2 : 1, apart = mode == GGML_ROPE_TYPE_NORMAL ? 1 : count;
    std::vector<Pair> pairs(count);
    std::vector<float> cosines(count), sines(count);
    for (int i = 0; i < count; i++) {
        pairs[i] = pair_at(rules, node, i);
    }
    for (int64_t token = 0; token < node->ne[2]; token++) {
        for (int i = 0; i < count; i++) {
            const float unstretched = positions[pairs[i].axis * node->ne[2] + token] * pairs[i].frequency;
            const double angle = reduced(unstretched / (divisors ? divisors[i] : 1) * stretch);
            cosines[i] = std::cos(angle) * size;
            sines[i] = std::sin(angle) * size;
        }
        for (int64_t row = 0; row < node->ne[1] * node->ne[3]; row++) {
            const int64_t head = row % node->ne[1], sequence = row / node->ne[1];
            auto * out = reinterpret_cast<float *>(row_of(node, head, token, sequence));
            memmove(out, row_of(node->src[0], head, token, sequence), node->ne[0] * sizeof(float));
            for (int i = 0; i < count; i++) {
                float * first = out + skipped + i * stride;
                const float x = first[0], y = first[apart];
                first[0] = x * cosines[i] - y * sines[i];
                first[apart] = x * sines[i] + y * cosines[i];
            }
        }
    }
}
