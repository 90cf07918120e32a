"""Worker processes, which run code that may hang, crash, exit, leak or print without end."""
