/* Layout calls whose completions the harness collects. */
#ifndef LAYOUT_POST_H
#define LAYOUT_POST_H

#include "harness.h"

struct fi_weft_layout_ops *layout_ops(struct node *node);
/* The caller releases it. */
struct fi_weft_layout *layout_commit(struct node *node,
				     const struct fi_weft_pattern *pattern);

/* As op_try and op_post, with `local` in place of the operation's buffer.  Only
 * RMA heeds `remote`, whose base is unused. */
ssize_t layout_try(struct node *node, struct op *op, struct fi_weft_data local,
		   struct fi_weft_data remote);
struct op *layout_post(struct node *node, const struct op *op,
		       struct fi_weft_data local, struct fi_weft_data remote);

#define DATA(...) ((struct fi_weft_data){__VA_ARGS__})
#define NOWHERE DATA(0)

#endif
