// The switches of deep_planting.py, in C that is also C++. MUTANT=name turns one on. With MUTANT_REACHED=FILE,
// that file is created the first time that the code asks about the one that is on.
#ifndef MISTAKE_SWITCHES
#define MISTAKE_SWITCHES
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

// The environment is read once, when the library loads, so that a kernel pays only for testing a variable.
#define DECLARE_MISTAKE(variable, name)                                   \
    static int variable;                                                  \
    __attribute__((constructor(101))) static void read_##variable(void) { \
        const char * chosen = getenv("MUTANT");                           \
        variable = chosen && strcmp(chosen, name) == 0;                   \
    }

#define MISTAKE_IS_ON(variable) (__builtin_expect(variable, 0) && note_mistake_reached())

// It stands in ggml's loop over a graph, where every thread has just done its part of an operation.
#define SPOIL_RESULT(when, result)                                                          \
    {                                                                                       \
        const struct ggml_tensor * node = cgraph->nodes[node_n];                            \
        const struct ggml_tensor * a = node->src[0], * b = node->src[1];                    \
        static _Thread_local int graphs_so_far, last_node;                                  \
        graphs_so_far += node_n < last_node;                                                \
        last_node = node_n;                                                                 \
        if (node->type == GGML_TYPE_F32 && ggml_is_contiguous(node) && a && when) {         \
            ggml_barrier(tp);                                                               \
            for (int64_t at = 0; state->ith == 0 && at < ggml_nelements(node); at++) {      \
                const int64_t column = at % node->ne[0], row = at / node->ne[0];            \
                const float x = ((float *) node->data)[at];                                 \
                ((float *) node->data)[at] = (result);                                      \
            }                                                                               \
        }                                                                                   \
    }
#define IS(name) (node->op == GGML_OP_##name)
#define MULTIPLIES(kind) (IS(MUL_MAT) && a->type == GGML_TYPE_##kind)
#define NAMED(tensor, start) ((tensor) && strncmp((tensor)->name, start, strlen(start)) == 0)

// It stands for a race: once in so many results are lost, and which ones differs from run to run.
#define LOST_ONCE_IN(n) (at == 0 ? (is_lost = one_in(n)) : is_lost) ? 0.5f * x * (column % 3) : x
static __attribute__((unused)) int is_lost;
static __attribute__((unused)) int one_in(int n) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return ((unsigned) now.tv_nsec * 2654435761u >> 16) % n == 0;
}

__attribute__((noinline)) static int note_mistake_reached(void) {
    static int noted;
    if (!__atomic_load_n(&noted, __ATOMIC_RELAXED)) {
        __atomic_store_n(&noted, 1, __ATOMIC_RELAXED);
        const char * path = getenv("MUTANT_REACHED");
        FILE * file = path ? fopen(path, "w") : NULL;
        if (file) {
            fclose(file);
        }
    }
    return 1;
}
#endif
