# Builds the files of a directory into a target, as what src/monitor/web_files.h declares.
function(embed_files target directory output)
  file(GLOB files CONFIGURE_DEPENDS ${directory}/*)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -Ddirectory=${directory} -Doutput=${output}
            -P ${CMAKE_CURRENT_FUNCTION_LIST_FILE}
    DEPENDS ${files} ${CMAKE_CURRENT_FUNCTION_LIST_FILE})
  target_sources(${target} PRIVATE ${output})
endfunction()

if(CMAKE_SCRIPT_MODE_FILE)
  file(GLOB names RELATIVE ${directory} ${directory}/*)
  foreach(name IN LISTS names)
    file(READ ${directory}/${name} bytes HEX)
    string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${bytes}")
    string(APPEND cases "  if (name == \"${name}\") return \"${bytes}\"sv;\n")
  endforeach()
  file(WRITE ${output} "#include \"monitor/web_files.h\"
using namespace std::literals;
std::string_view gradwell::WebFile(std::string_view name) {
${cases}  return {};
}
")
endif()
