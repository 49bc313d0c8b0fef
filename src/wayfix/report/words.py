"""Figures in words, for the terminal and the page alike."""


def share(part: float, decimals: int = 1) -> str:
    """A percentage that reads as none, or as all, only if it is."""
    least = 0.1**decimals / 100
    if 0 < part < least:
        return f"<{least:.{decimals}%}"
    return f">{1 - least:.{decimals}%}" if 1 - least < part < 1 else f"{part:.{decimals}%}"
