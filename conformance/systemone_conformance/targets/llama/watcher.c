// Preloaded into llama-server, this appends each tensor that it computes to the file SYSTEMONE_TENSORS.
// graphs.py reads that: a line of fields between tabs, and then the bytes of the values if they are float32.
// An empty line comes before each graph.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_BYTES (64 << 20)  // of one tensor
#define OF_GGML __attribute__((weak))  // a wrapper script's shell loads this too

// The start of a tensor, as ggml lays it out.
typedef struct tensor {
    int type;
    void *buffer;
    int64_t sizes[4];
    size_t strides[4];
    int operation;
    int32_t parameters[16], flags;
    struct tensor *sources[10], *viewed;
    size_t offset;
    void *data;
    char name[64];
} tensor;

OF_GGML const char *ggml_get_name(const tensor *);
OF_GGML const char *ggml_op_desc(const tensor *);
OF_GGML const char *ggml_type_name(int);
OF_GGML size_t ggml_nbytes(const tensor *);
OF_GGML void ggml_backend_tensor_get(const tensor *, void *, size_t, size_t);

static void describe(FILE *file, const tensor *t) {
    fprintf(file, "\t%s\t%s\t%d", t->name, ggml_type_name(t->type), t->type);
    for (int i = 0; i < 4; i++) fprintf(file, " %lld", (long long) t->sizes[i]);
    for (int i = 0; i < 4; i++) fprintf(file, " %zu", t->strides[i]);
}

// ggml first asks whether to stop after a tensor. To stop after a norm would keep it from being fused with its weights.
static bool watch(tensor *t, bool is_asking, void *unused) {
    if (ggml_get_name(t) != t->name) return !is_asking;  // this ggml has another layout
    if (is_asking && strcmp(ggml_op_desc(t), "RMS_NORM") && strcmp(ggml_op_desc(t), "NORM")) return true;

    bool is_cache = t->viewed && t->viewed->operation == 0;
    size_t size = is_asking || is_cache || t->type != 0 || ggml_nbytes(t) > MOST_BYTES ? 0 : ggml_nbytes(t);
    FILE *file = fopen(getenv("SYSTEMONE_TENSORS"), "ab");
    void *values = malloc(size + 1);
    if (!file || !values) abort();
    fprintf(file, "%s\t%zu\t%d", ggml_op_desc(t), size, t->operation);
    for (int i = 0; i < 16; i++) fprintf(file, " %d", t->parameters[i]);
    describe(file, t);
    for (int i = 0; i < 10 && t->sources[i]; i++) describe(file, t->sources[i]);
    fputc('\n', file);
    if (size) ggml_backend_tensor_get(t, values, 0, size);
    fwrite(values, 1, size, file);
    free(values);
    fclose(file);
    return !is_asking;
}

// llama.cpp calls this before each new graph, with no callback.
void ggml_backend_sched_set_eval_callback(void *scheduler, void *callback, void *data) {
    void (*set)(void *, void *, void *) = dlsym(RTLD_NEXT, __func__);
    set(scheduler, watch, data);
}

int ggml_backend_sched_graph_compute_async(void *scheduler, void *graph) {
    int (*compute)(void *, void *) = dlsym(RTLD_NEXT, __func__);
    FILE *file = fopen(getenv("SYSTEMONE_TENSORS"), "ab");
    if (!file) abort();
    fputc('\n', file);
    fclose(file);
    return compute(scheduler, graph);
}
