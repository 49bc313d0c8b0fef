"""The one settings format. Each section has a file, and each field its unit and meaning."""
