// FLASH_ATTN_EXT.
#pragma once

#include "operands.h"
#include "sums.h"

constexpr int KEYS_AT_ONCE = 64, QUERIES_AT_ONCE = 48;

// The keys and values of one head, in the order of the mask's columns. Rows that stand for no key are zeros.
struct Cache {
    Matrix keys, values;
    std::vector<char> is_used;
};

static Cache read_cache(const Attention & rule, const ggml_tensor * node, int64_t head, int64_t sequence) {
    const ggml_tensor *queries = node->src[0], *keys = node->src[1], *values = node->src[2], *lists = node->src[5];
    const int64_t count = lists ? lists->ne[0] : keys->ne[1], width = values->ne[0];
    const auto row = [&](const ggml_tensor * tensor, int64_t cell) {
        return row_of(tensor, cell, shared(head, 2, queries, tensor), shared(sequence, 3, queries, tensor));
    };
    Cache cache{{count, columns_of(rule.scores, keys)}, {count, GGML_PAD(width, STRIP)}, std::vector<char>(count)};
    for (int64_t key = 0; key < count; key++) {
        const int64_t cell = lists ? reinterpret_cast<const int32_t *>(row_of(lists, sequence))[key] : key;
        if (cell >= 0) {
            cache.is_used[key] = true;
            read_weights(rule.scores, keys, row(keys, cell), cache.keys[key]);
            decode(values, row(values, cell), cache.values[key]);
            round_to(rule.values, cache.values[key], width);
        }
    }
    return cache;
}

static void read_query(const Attention & rule, const ggml_tensor * node, const char * row, float * out) {
    const float scale = ggml_get_op_params_f32(node, 0);
    decode(node->src[0], row, out);
    for (int64_t i = 0; rule.scaled != Scaled::SCORES && i < node->src[0]->ne[0]; i++) {
        out[i] = rule.scaled == Scaled::QUERIES ? out[i] * scale : half(out[i]) * half(scale);
    }
    round_inputs(rule.scores, node->src[1], out);
}

static void read_mask(const ggml_tensor * mask, const Cache & cache, int64_t token, int64_t head, int64_t sequence,
                      float * out) {
    if (mask) {
        const char * row = row_of(mask, token, head % mask->ne[2], sequence % mask->ne[3]);
        ggml_cpu_fp16_to_fp32(reinterpret_cast<const ggml_fp16_t *>(row), out, cache.keys.rows);
    }
    for (int64_t key = 0; key < cache.keys.rows; key++) {
        out[key] = !cache.is_used[key] ? -INFINITY : mask ? out[key] : 0;
    }
}

// One query's softmax, which takes the keys a tile at a time and rescales what it has summed so far.
struct Softmax {
    float largest = -INFINITY, total = 0;

    void add(const Attention & rule, float * scores, int count, Matrix & values, int64_t first, float * sums) {
        const float peak = *std::max_element(scores, scores + count) + rule.headroom;
        if (peak == -INFINITY) {
            return;
        }
        const bool in_half = rule.keys_per_rounding;
        if (peak > largest) {
            float factor = std::exp(largest - peak);
            largest = peak;
            total *= factor;
            round_to(rule.probabilities, &factor, 1);
            std::for_each(sums, sums + values.columns, [&](float & sum) { sum *= factor; });
            round_to(in_half ? Format::F16 : Format::F32, sums, values.columns);
        }
        float added = 0;
        for (int key = 0; key < count; key++) {
            // Below this, a probability counts for nothing, and a subnormal one would only be slow.
            added += scores[key] = scores[key] - largest < -60 ? 0 : std::exp(scores[key] - largest);
        }
        total += added;
        round_to(rule.probabilities, scores, count);
        const int step = in_half ? rule.keys_per_rounding : count;
        for (int key = 0; key < count; key += step) {
            for (int64_t start = 0; start < values.columns; start += STRIP) {
                const float * rows = values[first + key] + start;
                add_rows(sums + start, scores + key, rows, values.columns, std::min(step, count - key), in_half);
            }
        }
    }
};

static bool hides_all(Matrix & masks, int64_t first, int count) {
    for (int64_t query = 0; query < masks.rows; query++) {
        if (std::count(masks[query] + first, masks[query] + first + count, -INFINITY) < count) {
            return false;
        }
    }
    return true;
}

static Matrix attend(ggml_backend_t cpu, const Attention & rule, Cache & cache, Matrix & queries, Matrix & masks,
                     float scale) {
    Matrix sums(queries.rows, cache.values.columns), scores;
    std::vector<Softmax> softmaxes(queries.rows);
    for (int64_t first = 0; first < cache.keys.rows; first += KEYS_AT_ONCE) {
        const int count = std::min<int64_t>(KEYS_AT_ONCE, cache.keys.rows - first);
        if (hides_all(masks, first, count)) {
            continue;
        }
        scores.resize(queries.rows, count);
        sum_in_float(cpu, cache.keys[first], queries, scores);
        for (int64_t query = 0; query < queries.rows; query++) {
            for (int key = 0; key < count; key++) {
                scores[query][key] = scores[query][key] * scale + masks[query][first + key];
            }
            softmaxes[query].add(rule, scores[query], count, cache.values, first, sums[query]);
        }
    }
    for (int64_t query = 0; query < queries.rows; query++) {
        const float total = softmaxes[query].total;
        std::for_each(sums[query], sums[query] + sums.columns, [&](float & sum) { sum = total ? sum / total : 0; });
    }
    return sums;
}

static void compute_attention(ggml_backend_t cpu, const Rules & rules, ggml_tensor * node) {
    const Attention rule = rules.attention(node);
    const ggml_tensor * all = node->src[0];
    const float scale = rule.scaled == Scaled::SCORES ? ggml_get_op_params_f32(node, 0) : 1;
    Cache cache;
    Matrix queries, masks;
    for (int64_t sequence = 0; sequence < all->ne[3]; sequence++) {
        for (int64_t head = 0; head < all->ne[2]; head++) {
            if (head % (all->ne[2] / node->src[1]->ne[2]) == 0) {
                cache = read_cache(rule, node, head, sequence);
            }
            for (int64_t first = 0; first < all->ne[1]; first += QUERIES_AT_ONCE) {
                queries.resize(std::min<int64_t>(QUERIES_AT_ONCE, all->ne[1] - first), cache.keys.columns);
                masks.resize(queries.rows, cache.keys.rows);
                for (int64_t query = 0; query < queries.rows; query++) {
                    read_query(rule, node, row_of(all, first + query, head, sequence), queries[query]);
                    read_mask(node->src[3], cache, first + query, head, sequence, masks[query]);
                }
                Matrix out = attend(cpu, rule, cache, queries, masks, scale);
                for (int64_t query = 0; query < queries.rows; query++) {
                    memcpy(row_of(node, head, first + query, sequence), out[query], node->ne[0] * sizeof(float));
                }
            }
        }
    }
}
