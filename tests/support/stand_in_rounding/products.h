// MUL_MAT and MUL_MAT_ID.
#pragma once

#include "operands.h"
#include "sums.h"

struct Token {
    char *input, *output;
};

// One matrix of the node's weights, times the tokens that meet it.
static void apply_matrix(ggml_backend_t cpu, const Rules & rules, ggml_tensor * node, int64_t i2, int64_t i3,
                         const std::vector<Token> & tokens) {
    constexpr int64_t ROWS_AT_ONCE = 128;  // so that the decoded ones stay in the processor's cache
    const ggml_tensor * weights = node->src[0];
    const Product rule = rules.product(node, tokens.size());
    Matrix inputs(tokens.size(), columns_of(rule, weights)), decoded, out;
    for (size_t token = 0; token < tokens.size(); token++) {
        decode(node->src[1], tokens[token].input, inputs[token]);
        round_inputs(rule, weights, inputs[token]);
    }
    for (int64_t first = 0; first < weights->ne[1]; first += ROWS_AT_ONCE) {
        decoded.resize(std::min(ROWS_AT_ONCE, weights->ne[1] - first), inputs.columns);
        for (int64_t row = 0; row < decoded.rows; row++) {
            read_weights(rule, weights, row_of(weights, first + row, i2, i3), decoded[row]);
        }
        multiply(cpu, rule.sum, decoded, inputs, out);
        for (size_t token = 0; token < tokens.size(); token++) {
            std::copy_n(out[token], out.columns, reinterpret_cast<float *>(tokens[token].output) + first);
        }
    }
}

static void compute_product(ggml_backend_t cpu, const Rules & rules, ggml_tensor * node) {
    const ggml_tensor *weights = node->src[0], *inputs = node->src[1];
    std::vector<Token> tokens(node->ne[1]);
    for (int64_t i3 = 0; i3 < node->ne[3]; i3++) {
        for (int64_t i2 = 0; i2 < node->ne[2]; i2++) {
            for (int64_t i1 = 0; i1 < node->ne[1]; i1++) {
                tokens[i1] = {row_of(inputs, i1, i2, i3), row_of(node, i1, i2, i3)};
            }
            apply_matrix(cpu, rules, node, shared(i2, 2, node, weights), shared(i3, 3, node, weights), tokens);
        }
    }
}

static void compute_product_of_experts(ggml_backend_t cpu, const Rules & rules, ggml_tensor * node) {
    const ggml_tensor *inputs = node->src[1], *chosen = node->src[2];
    for (int64_t expert = 0; expert < node->src[0]->ne[2]; expert++) {
        std::vector<Token> tokens;
        for (int64_t token = 0; token < chosen->ne[1]; token++) {
            for (int64_t choice = 0; choice < chosen->ne[0]; choice++) {
                if (reinterpret_cast<const int32_t *>(row_of(chosen, token))[choice] == expert) {
                    tokens.push_back({row_of(inputs, choice % inputs->ne[1], token), row_of(node, choice, token)});
                }
            }
        }
        if (!tokens.empty()) {
            apply_matrix(cpu, rules, node, expert, 0, tokens);
        }
    }
}
