/*
 * Memory that operations read and write.  Cases do arithmetic on these pointers
 * but never dereference them, so only buffer.c knows what memory it is.
 */
#ifndef HARNESS_BUFFER_H
#define HARNESS_BUFFER_H

#include <stddef.h>
#include <stdint.h>
#include <sys/uio.h>

/* Skips the case unless the memory that --memory names is there. */
void buffer_start(void);

/* Blank, which is all zeros, and aligned for any datatype. */
char *buffer_new(size_t size);
void buffer_store(void *buffer, const void *from, size_t size);
void buffer_load(const void *buffer, void *to, size_t size);

char *buffer_copy_of(const void *from, size_t size);
char *buffer_of_word(uint64_t value);
uint64_t buffer_word(const void *buffer);
void buffer_clear(void *buffer, size_t size);
void buffer_check_blank(const void *buffer, size_t size);

/* Each seed stands for an endless pattern in which no byte is zero. */
char *buffer_filled(size_t size, uint64_t seed);
void buffer_fill(void *buffer, size_t size, uint64_t seed);
void buffer_check(const void *buffer, size_t size, uint64_t seed);
/* The same, with the pattern running on from each piece into the next. */
void buffer_fill_pieces(const struct iovec *iov, size_t count, uint64_t seed);
void buffer_check_pieces(const struct iovec *iov, size_t count, uint64_t seed);

/* `count` separate blank pieces of unequal lengths that add up to `size`. */
struct iovec *buffer_pieces(size_t size, size_t count);

#endif
