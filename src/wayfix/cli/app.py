"""The `wayfix` command."""

import gc
import logging
import os
import signal
import sys
import threading
from collections.abc import Sequence
from io import TextIOWrapper
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter, UnusedCliTokensError

from wayfix.console import notices
from wayfix.errors import InputError

EXIT_PATIENCE = 5.0  # seconds
COMMANDS = {
    "demo": "Localize a simulated robot, or run a named study.",
    "map": "Build a map from lidar logs, or bring an old one up to date.",
    "localize": "Find where a robot was on a map, from lidar and odometry.",
    "landmarks": "Localize from odometry and sightings of known landmarks.",
    "track": "Track one object from lidar and radar, or many from a detector.",
    "fuse": "Fuse GPS, IMU and more into a track in 3D.",
    "ros": "Run live as a ROS 2 node, in place of AMCL or robot_localization.",
    "simulate": "Write a simulated run, with its map and truth.",
    "survey": "Show where a sensor can and cannot localize on a map.",
    "plan": "Plan a route on which the robot stays localized.",
    "solve": "Solve an MDP or POMDP, with bounds on the policy's value.",
    "tune": "Learn a robot's settings from its own logs.",
    "batch": "Run many logs, seeds or settings, here or on a cluster.",
    "warm": "Compile ahead, so that no first run waits.",
}

app = App(
    name="wayfix",
    help="Where a robot was, how sure that is, and which route keeps it sure.",
    help_format="markdown",
    default_parameter=Parameter(negative=(), show_default=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for place, (name, purpose) in enumerate(COMMANDS.items()):
    app.command(f"wayfix.cli.{name}:{name}", name=name, help=purpose, sort_key=place)


def run(arguments: Sequence[str]) -> int:
    """Run one command and give its exit code: 0 on success, 2 on bad input or usage, 1 otherwise."""
    handler, level = logging.StreamHandler(), notices.level
    notices.addHandler(handler)
    notices.setLevel(logging.INFO)
    try:
        return app(list(arguments), exit_on_error=False, print_error=False) or 0
    except UnusedCliTokensError as fault:
        words = " ".join(fault.unused_tokens or ())
        return _fail(f"unexpected {words}; quote a path that has spaces, and write numbers as 1,2,0 with none", 2)
    except (InputError, CycloptsError) as fault:
        return _fail(str(fault), 2)
    except OSError as fault:
        return _fail(str(fault), 1)
    except MemoryError:
        return _fail("out of memory; earlier results are as they were", 1)
    except KeyboardInterrupt:
        return _fail("interrupted", 1)
    finally:
        notices.removeHandler(handler)
        notices.setLevel(level)


def _fail(message: str, code: int) -> int:
    print("wayfix:", " ".join(message.splitlines()), file=sys.stderr)
    return code


def main() -> NoReturn:
    # Importing Numba makes a great many lasting objects. Collecting among them, then and at exit, is lost time.
    gc.set_threshold(200_000, 20, 100)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # `kill` and `timeout` tidy up as Ctrl-C does
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a pipe's encoding may lack "°", or a letter of a file's name
    code = run(sys.argv[1:])
    gc.freeze()
    if code:  # a signal inside Numba's compiler can leave its lock held, and exit would wait for a thread behind it
        watchdog = threading.Timer(EXIT_PATIENCE, os._exit, [code])
        watchdog.daemon = True
        watchdog.start()
    sys.exit(code)
