find_package(GTest REQUIRED)
include(GoogleTest)

file(GLOB sources CONFIGURE_DEPENDS */*.cc)
list(FILTER sources EXCLUDE REGEX "/(programs|simulator)/[a-z_]+\\.cc$")
list(FILTER sources EXCLUDE REGEX "/memory_file_system\\.cc$")
add_library(gradwell_memory_file_system STATIC support/memory_file_system.cc)
target_include_directories(gradwell_memory_file_system PUBLIC .)
target_link_libraries(gradwell_memory_file_system PUBLIC gradwell_base)

add_executable(gradwell_tests ${sources})
target_link_libraries(gradwell_tests PRIVATE gradwell_agent gradwell_capi gradwell_memory_file_system gradwell_models
                                             PkgConfig::Highway Snappy::snappy ZLIB::ZLIB GTest::gtest_main)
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

add_executable(counting_trainer programs/counting_trainer.cc)
target_link_libraries(counting_trainer PRIVATE gradwell::gradwell fmt::fmt)
set_target_properties(counting_trainer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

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
  target_link_libraries(gradwell_fuzzer PRIVATE gradwell_fuzzer_entry gradwell_checkpoint gradwell_data
                        gradwell_memory_file_system Snappy::snappy ZLIB::ZLIB ${ARCHIVE_LIBRARY})
  target_link_options(gradwell_fuzzer PRIVATE -fsanitize=fuzzer LINKER:--gc-sections)
  set_target_properties(gradwell_fuzzer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()

file(GLOB simulator CONFIGURE_DEPENDS simulator/*.cc)
add_executable(gradwell_simulator ${simulator})
target_link_libraries(gradwell_simulator PRIVATE gradwell_client gradwell_master gradwell_memory_file_system)
set_target_properties(gradwell_simulator PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(GRADWELL_SANITIZE)
  add_test(NAME Simulator COMMAND gradwell_simulator 0 100)
else()
  add_test(NAME Simulator COMMAND gradwell_simulator 0 3000)
  foreach(rule IN ITEMS marks wait-for-chain epochs wait-for-removal wait-for-joiner tasks-first generations
                        one-round named-pulls evictions)
    add_test(NAME Simulator.FailsWithout.${rule} COMMAND gradwell_simulator 0 600 ${rule})
  endforeach()
endif()
