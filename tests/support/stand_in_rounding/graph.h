// Computes a graph with a GPU's rounding. docs/gpus.md says what is imitated.
#pragma once

#include "attention.h"
#include "cuda.h"
#include "metal.h"
#include "products.h"
#include "rotation.h"

static const Rules & rules_named(const char * name) {
    GGML_ASSERT(!strcmp(name, "cuda") || !strcmp(name, "metal"));
    return strcmp(name, "cuda") ? metal::RULES : cuda::RULES;
}

using Kernel = void (*)(ggml_backend_t cpu, const Rules & rules, ggml_tensor * node);

// Without one, the node is left to the CPU's own kernel.
static Kernel kernel_for(const ggml_tensor * node) {
    if (!(node->flags & GGML_TENSOR_FLAG_COMPUTE) || ggml_is_empty(node) || node->type != GGML_TYPE_F32) {
        return nullptr;
    }
    switch (node->op) {
        case GGML_OP_MUL_MAT: {
            // A GPU adds and subtracts floats for the first of these, and refuses the second.
            const bool is_hadamard = ggml_get_op_params_i32(node, 1) == GGML_HINT_SRC0_IS_HADAMARD;
            return is_hadamard || ggml_prec_get_src(node, 1) == GGML_PREC_F32 ? nullptr : compute_product;
        }
        case GGML_OP_MUL_MAT_ID: return compute_product_of_experts;
        case GGML_OP_FLASH_ATTN_EXT: {
            const bool has_alibi_or_cap = ggml_get_op_params_f32(node, 1) || ggml_get_op_params_f32(node, 2);
            const bool has_sinks = node->src[4];
            return has_alibi_or_cap || has_sinks ? nullptr : compute_attention;
        }
        case GGML_OP_ROPE: {
            const bool has_yarn = ggml_get_op_params_f32(node, 7);
            return has_yarn ? nullptr : compute_rotation;
        }
        default: return nullptr;
    }
}

static ggml_status compute_with_rounding(ggml_backend_t cpu, const Rules & rules, ggml_cgraph * graph) {
    for (int first = 0, end = 0; first < graph->n_nodes; first = end) {
        if (const Kernel kernel = kernel_for(graph->nodes[end++])) {
            kernel(cpu, rules, graph->nodes[first]);
            continue;
        }
        while (end < graph->n_nodes && !kernel_for(graph->nodes[end])) {
            end++;
        }
        ggml_cgraph part = *graph;
        part.nodes += first;
        part.n_nodes = end - first;
        part.uid = 0;
        if (const ggml_status status = ggml_backend_graph_compute(cpu, &part)) {
            return status;
        }
    }
    return GGML_STATUS_SUCCESS;
}
