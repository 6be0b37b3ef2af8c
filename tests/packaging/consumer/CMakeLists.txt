# A separate project, built against an installed Gradwell.
cmake_minimum_required(VERSION 3.24)
project(consumer LANGUAGES C)

find_package(gradwell 0.1 REQUIRED)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

add_executable(c_trainer c_trainer.c)
set_target_properties(c_trainer PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(c_trainer PRIVATE gradwell::gradwell)

if(WITH_CXX)
  enable_language(CXX)
  add_executable(cpp_trainer cpp_trainer.cc)
  target_link_libraries(cpp_trainer PRIVATE gradwell::gradwell)
endif()
