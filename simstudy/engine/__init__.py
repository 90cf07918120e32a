"""From a study to rows: the plan, its tasks, and the processes that run them."""
