find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS */*.cc)
add_executable(gradwell_tests ${sources})
target_include_directories(gradwell_tests PRIVATE .)
target_link_libraries(gradwell_tests PRIVATE gradwell_launch gradwell_models gradwell_store
                                             PkgConfig::Highway GTest::gtest_main)
set_target_properties(gradwell_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# The tests run the real executable, which they find beside their own.
add_dependencies(gradwell_tests gradwell)
gtest_discover_tests(gradwell_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
