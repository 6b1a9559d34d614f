// Every mutant is compiled in. MUTANT=n switches one on. With MUTANT_TRACE=FILE none is on, and
// byte n of the file is set whenever mutant n would have made a difference.
#include <cstdio>
#include <cstdlib>
#include <fcntl.h>
#include <string>
#include <sys/mman.h>

static bool mutant(int n) {
    static const int chosen = getenv("MUTANT") ? atoi(getenv("MUTANT")) : -1;
    static char * const trace = getenv("MUTANT_TRACE")
        ? (char *) mmap(nullptr, 4096, PROT_WRITE, MAP_SHARED, open(getenv("MUTANT_TRACE"), O_RDWR), 0)
        : nullptr;
    if (trace) {
        trace[n] = 1;
    }
    return n == chosen;
}

template <typename T> static T one_more(int n, T value) { return mutant(n) ? value + 1 : value; }
static bool flipped(int n, bool value) { return value != mutant(n); }
static const char * misspelt(int n, const char * right, const char * wrong) { return mutant(n) ? wrong : right; }

// "a < b" is rewritten as "a < Less{n} < b", which keeps its precedence without parsing a or b.
#define COMPARISON(Name, op, wrong)                                                                    \
    struct Name { int n; };                                                                            \
    template <typename A> struct Name##Left { const A & a; int n; };                                   \
    template <typename A> static Name##Left<A> operator op(const A & a, Name m) { return {a, m.n}; }   \
    template <typename A, typename B> static bool operator op(Name##Left<A> left, const B & b) {       \
        const A & a = left.a;                                                                          \
        const bool right = a op b;                                                                     \
        return right != (right != (wrong) && mutant(left.n));                                          \
    }

COMPARISON(Less, <, a <= b)
COMPARISON(AtMost, <=, a < b)
COMPARISON(More, >, a >= b)
COMPARISON(AtLeast, >=, a > b)
COMPARISON(Equal, ==, false)
COMPARISON(Unequal, !=, true)

// With MUTANT_DUMP=FILE, a line of JSON for each prompt: its number in the request, its tokens and its scores.
template <typename Tokens, typename Scores> static void dump(size_t index, const Tokens & tokens, const Scores & scores) {
    if (FILE * file = getenv("MUTANT_DUMP") ? fopen(getenv("MUTANT_DUMP"), "a") : nullptr) {
        fprintf(file, "[%zu, \"", index);
        for (size_t i = 0; i < tokens.size(); i++) {
            fprintf(file, "%d ", tokens[i]);
        }
        fprintf(file, "\", \"");
        for (float score : scores) {
            fprintf(file, "%g ", score);
        }
        fprintf(file, "\"]\n");
        fclose(file);
    }
}
