include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS */*.cc)
list(FILTER sources EXCLUDE REGEX "/(programs|simulator|stories)/[a-z_]+\\.cc$")
list(FILTER sources EXCLUDE REGEX "/memory_file_system\\.cc$")
add_library(gradwell_memory_file_system STATIC support/memory_file_system.cc)
target_include_directories(gradwell_memory_file_system PUBLIC .)
target_link_libraries(gradwell_memory_file_system PUBLIC gradwell_base)

add_executable(gradwell_tests ${sources})
target_link_libraries(gradwell_tests PRIVATE gradwell_agent gradwell_capi gradwell_memory_file_system gradwell_serving
                                             plain::hwy plain::snappy ZLIB::ZLIB GTest::gtest_main)
set_target_properties(gradwell_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                                UNITY_BUILD_MODE GROUP)
foreach(source IN LISTS sources)
  string(REGEX REPLACE ".*/([a-z]+)/[^/]+$" "\\1" directory ${source})
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${directory})
endforeach()
# The tests find the real executable, and the fixtures, beside their own.
add_dependencies(gradwell_tests gradwell)
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/fixtures ${PROJECT_BINARY_DIR}/fixtures SYMBOLIC)
gtest_discover_tests(gradwell_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

# The tests of the shard and the chain alone, which take a fraction of the time to compile.
if(GRADWELL_SANITIZE)
  file(GLOB shard_tests CONFIGURE_DEPENDS chain/*.cc shard/*.cc)
  add_executable(gradwell_shard_tests EXCLUDE_FROM_ALL ${shard_tests})
  target_link_libraries(gradwell_shard_tests PRIVATE gradwell_calls gradwell_chain gradwell_checkpoint gradwell_memory_file_system GTest::gtest_main)
  set_target_properties(gradwell_shard_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

add_executable(counting_trainer programs/counting_trainer.cc)
target_link_libraries(counting_trainer PRIVATE gradwell::gradwell fmt::fmt)
set_target_properties(counting_trainer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_library(stuck_disk MODULE programs/stuck_disk.cc)
set_target_properties(stuck_disk PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# tests/packaging builds these against an installation. Here they are only for the linters.
enable_language(C)
foreach(source IN ITEMS c_trainer.c cpp_trainer.cc)
  cmake_path(GET source STEM name)
  add_library(${name} OBJECT packaging/consumer/${source})
  target_link_libraries(${name} PRIVATE gradwell::gradwell)
endforeach()

# Without libFuzzer it is only for the linters. The agent's layer would take minutes to compile.
add_library(gradwell_fuzzer_entry OBJECT programs/fuzzer.cc)
target_link_libraries(gradwell_fuzzer_entry PRIVATE gradwell_memory_file_system)
if(GRADWELL_SANITIZE MATCHES fuzzer)
  file(GLOB targets CONFIGURE_DEPENDS fuzz/*.cc)
  list(FILTER targets EXCLUDE REGEX "_test\\.cc$")
  add_executable(gradwell_fuzzer ${targets} ../src/agent/archive.cc)
  target_link_libraries(gradwell_fuzzer PRIVATE gradwell_fuzzer_entry gradwell_chain gradwell_checkpoint
                        gradwell_history gradwell_memory_file_system gradwell_serving gradwell_streams plain::snappy ZLIB::ZLIB plain::archive)
  target_link_options(gradwell_fuzzer PRIVATE -fsanitize=fuzzer LINKER:--gc-sections)
  set_target_properties(gradwell_fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

# The simulator has one real thread, and ThreadSanitizer cannot follow its switches of stack.
if(GRADWELL_SANITIZE MATCHES "thread|fuzzer")
  return()
endif()
# It has its own copy of the layers in which rules can be broken. That takes the place of the
# libraries'.
file(GLOB simulator CONFIGURE_DEPENDS simulator/*.cc)
list(FILTER simulator EXCLUDE REGEX "/main\\.cc$")
set_source_files_properties(${simulator} PROPERTIES UNITY_GROUP simulator)
foreach(layer IN ITEMS calls chain master shard)
  file(GLOB breakable CONFIGURE_DEPENDS ../src/${layer}/*.cc)
  set_source_files_properties(${breakable} PROPERTIES UNITY_GROUP breakable_${layer})
  list(APPEND simulator ${breakable})
endforeach()
add_library(gradwell_simulation OBJECT ${simulator})
target_compile_definitions(gradwell_simulation PUBLIC GRADWELL_SIMULATOR)
target_link_libraries(gradwell_simulation PUBLIC gradwell_client gradwell_memory_file_system
                                                 gradwell_history gradwell_monitor gradwell_server gradwell_serving
                                                 Boost::context)
set_target_properties(gradwell_simulation PROPERTIES UNITY_BUILD_MODE GROUP)

add_executable(gradwell_simulator simulator/main.cc)
target_link_libraries(gradwell_simulator PRIVATE gradwell_simulation)
add_executable(gradwell_stories stories/calls_test.cc stories/cluster_test.cc)
target_link_libraries(gradwell_stories PRIVATE gradwell_simulation GTest::gtest_main)
set_target_properties(gradwell_simulator gradwell_stories PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
add_test(NAME Simulator.Stories COMMAND gradwell_stories --gtest_brief=1)
if(GRADWELL_SANITIZE)
  add_test(NAME Simulator.Safety COMMAND gradwell_simulator safety 0 50)
  add_test(NAME Simulator.Liveness COMMAND gradwell_simulator liveness 0 50)
  add_test(NAME Simulator.Days COMMAND gradwell_simulator days 0 10)
else()
  add_test(NAME Simulator.Safety COMMAND gradwell_simulator safety 0 600)
  add_test(NAME Simulator.Liveness COMMAND gradwell_simulator liveness 0 600)
  add_test(NAME Simulator.Days COMMAND gradwell_simulator days 0 150)
  foreach(rule IN ITEMS marks wait-for-chain epochs wait-for-removal wait-for-joiner named-pulls evictions
                        read-lease wait-out-lease common-past tasks-first generations one-round
                        whole-parts stored-segments heartbeats takeover headroom disk-deadline)
    add_test(NAME Simulator.FailsWithout.${rule} COMMAND gradwell_simulator ${rule} 0 3000)
  endforeach()
endif()
