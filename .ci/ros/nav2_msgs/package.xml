<package format="3">
  <name>nav2_msgs</name>
  <version>0.0.1</version>
  <description>The three of Nav2's interfaces that the node offers, for tests</description>
  <maintainer email="tests@example.com">tests</maintainer>
  <license>MIT</license>
  <buildtool_depend>ament_cmake</buildtool_depend>
  <member_of_group>rosidl_interface_packages</member_of_group>
  <export><build_type>ament_cmake</build_type></export>
</package>
