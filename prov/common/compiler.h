/* Hints to the compiler. */
#ifndef WEFT_COMMON_COMPILER_H
#define WEFT_COMMON_COMPILER_H

#define likely(condition) __builtin_expect(!!(condition), 1)
#define unlikely(condition) __builtin_expect(!!(condition), 0)
#define WEFT_INLINE static inline __attribute__((always_inline))
#define WEFT_NOINLINE __attribute__((noinline))
#define WEFT_PRINTF(text, first) __attribute__((format(printf, text, first)))

#endif
