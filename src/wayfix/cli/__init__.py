"""Arguments in, exit code out. Modules here import jobs inside their functions, to keep help quick."""
