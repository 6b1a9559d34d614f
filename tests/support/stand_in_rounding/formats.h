// Rounding a float to a narrower format. The result is a float again.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

enum class Format { F32, TF32, TF32_TRUNCATED, F16, BF16 };

static inline uint32_t bits_of(float x) {
    uint32_t bits;
    memcpy(&bits, &x, sizeof bits);
    return bits;
}

static inline float float_of(uint32_t bits) {
    float x;
    memcpy(&x, &bits, sizeof x);
    return x;
}

// With subnormals, and with infinity past 65,504. It has no branch, so that loops over it are vectorized.
static inline float half(float x) {
    const uint32_t power = std::clamp(bits_of(x) & 0x7f800000, bits_of(0x1p-14f), bits_of(0x1p16f));
    const float large = float_of(power) * 0x1.8p13f;  // its last bit is worth as much as the half's last bit
    return ((x + large) - large) * 0x1p112f * 0x1p-112f;
}

// To nearest, ties to even, without the lowest `dropped` bits.
static inline float shortened(float x, int dropped) {
    const uint32_t bits = bits_of(x), unit = 1u << dropped;
    return float_of((bits + unit / 2 - 1 + (bits >> dropped & 1)) & -unit);
}

static void round_to(Format format, float * numbers, int64_t count) {
    const auto each = [&](auto rounded) { std::transform(numbers, numbers + count, numbers, rounded); };
    switch (format) {
        case Format::F32: break;
        case Format::TF32: each([](float x) { return shortened(x, 13); }); break;
        case Format::TF32_TRUNCATED: each([](float x) { return float_of(bits_of(x) >> 13 << 13); }); break;
        case Format::F16: each([](float x) { return half(x); }); break;
        case Format::BF16: each([](float x) { return shortened(x, 16); }); break;
    }
}
