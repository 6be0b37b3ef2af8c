find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS */*.cc)
list(FILTER sources EXCLUDE REGEX "/programs/[a-z_]+\\.cc$")
add_executable(gradwell_tests ${sources})
target_include_directories(gradwell_tests PRIVATE .)
target_link_libraries(gradwell_tests PRIVATE gradwell_launch gradwell_models 
                                             PkgConfig::Highway ZLIB::ZLIB GTest::gtest_main)
set_target_properties(gradwell_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# The tests run the real executable, which they find beside their own.
add_dependencies(gradwell_tests gradwell)
gtest_discover_tests(gradwell_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

add_executable(counting_trainer programs/counting_trainer.cc)
target_link_libraries(counting_trainer PRIVATE gradwell::gradwell)
set_target_properties(counting_trainer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
