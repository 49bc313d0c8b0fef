"""These tests need a real rclpy, and a network of their own: see the end of docs/architecture.md."""

from importlib.util import find_spec

# A sourced ROS is not enough: on an open network they would publish to real robots.
if find_spec("rclpy"):
    from ros_peer import is_isolated

collect_ignore_glob = [] if find_spec("rclpy") and is_isolated() else ["test_*.py"]
