find_package(benchmark REQUIRED)

function(gradwell_benchmark name)
  add_executable(gradwell_${name}bench ${name}.cc)
  target_link_libraries(gradwell_${name}bench PRIVATE ${ARGN})
  set_target_properties(gradwell_${name}bench PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(gradwell_${name}bench gradwell)
endfunction()

gradwell_benchmark(micro gradwell_client benchmark::benchmark_main)
gradwell_benchmark(cluster gradwell_client gradwell_launch)
gradwell_benchmark(failover gradwell_chaos)
gradwell_benchmark(checkpoint gradwell_client gradwell_launch)
gradwell_benchmark(turn gradwell_client)
