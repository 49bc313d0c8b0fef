def warm(*jobs: str) -> None:
    """Compile ahead, so that no first run waits: after installing, or in an image's build.

    The code is for this processor. It is kept in the user's cache folder, or in NUMBA_CACHE_DIR.

    Parameters
    ----------
    jobs
        Such as localize or fuse, which include their ROS nodes. All if not given.
    """
    from wayfix.jobs.warm import warm

    print(f"Compiled code is in {warm(*jobs)}")
