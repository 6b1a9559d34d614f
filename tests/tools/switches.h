// The switches of deep_planting.py, in C that is also C++. MUTANT=name turns one on. With MUTANT_REACHED=FILE,
// that file is created the first time that the code asks about the one that is on.
#ifndef MISTAKE_SWITCHES
#define MISTAKE_SWITCHES
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The environment is read once, when the library loads, so that a kernel pays only for testing a variable.
#define DECLARE_MISTAKE(variable, name)                                   \
    static int variable;                                                  \
    __attribute__((constructor(101))) static void read_##variable(void) { \
        const char * chosen = getenv("MUTANT");                           \
        variable = chosen && strcmp(chosen, name) == 0;                   \
    }

#define MISTAKE_IS_ON(variable) (__builtin_expect(variable, 0) && note_mistake_reached())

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
