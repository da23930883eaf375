/* Catching FI_WEFT_ variables that nothing reads. */
#ifndef WEFT_TRANSPORT_SPELLING_H
#define WEFT_TRANSPORT_SPELLING_H

/* Prints each, with the nearest real one. */
void weft_spelling_check(void);

#endif
