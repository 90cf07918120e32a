"""Computing a plan: jobs, the dispatcher, and the worker processes that run them."""
