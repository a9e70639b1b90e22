cmake_minimum_required(VERSION 3.16)
project(outside CXX)

find_package(Mooring 0.2 REQUIRED)
find_package(OpenSSL 3 REQUIRED)

add_executable(node minimal_node.cc beside_openssl.cc)
target_link_libraries(node Mooring::mooring OpenSSL::SSL)
