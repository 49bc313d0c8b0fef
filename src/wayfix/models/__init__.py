"""Motion and sensor models. Each is written once, for blocks laid out (dimension, count)."""
