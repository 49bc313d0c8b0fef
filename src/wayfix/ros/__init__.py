"""Live ROS 2 nodes. Messages, tf and pairing are those of `io.ros`; the estimators know nothing of ROS."""
