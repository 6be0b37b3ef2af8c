# One library for each layer. A layer includes and links only those defined before it.
function(gradwell_layer name)
  cmake_parse_arguments(LAYER "" "" "PUBLIC;PRIVATE" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_library(gradwell_${name} STATIC ${sources})
  target_link_libraries(gradwell_${name} PUBLIC ${LAYER_PUBLIC} PRIVATE ${LAYER_PRIVATE})
endfunction()

gradwell_layer(base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                    PRIVATE Boost::headers spdlog::spdlog PkgConfig::xxHash)
target_compile_features(gradwell_base PUBLIC cxx_std_20)
target_include_directories(gradwell_base PUBLIC ${PROJECT_SOURCE_DIR}/include .)

gradwell_layer(param PUBLIC gradwell_base PRIVATE PkgConfig::Highway)
# Highway includes a file again for each kind of CPU.
set_target_properties(gradwell_param PROPERTIES UNITY_BUILD OFF)

gradwell_layer(wire PUBLIC gradwell_param protobuf::libprotobuf-lite)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(proto IN ITEMS chain manifest messages tasks usage)
  add_custom_command(
    OUTPUT ${generated}/wire/${proto}.pb.cc ${generated}/wire/${proto}.pb.h
    COMMAND protobuf::protoc --proto_path=. --cpp_out=${generated} wire/${proto}.proto
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS wire/${proto}.proto wire/messages.proto wire/usage.proto)
  target_sources(gradwell_wire PRIVATE ${generated}/wire/${proto}.pb.cc)
endforeach()
target_include_directories(gradwell_wire SYSTEM PUBLIC ${generated})

gradwell_layer(shard PUBLIC gradwell_wire)
gradwell_layer(net PUBLIC gradwell_wire Boost::headers PRIVATE OpenSSL::SSL)
gradwell_layer(store PUBLIC gradwell_net PRIVATE OpenSSL::Crypto)
gradwell_layer(membership PUBLIC gradwell_shard gradwell_store)
gradwell_layer(data PUBLIC gradwell_wire PRIVATE FastFloat::fast_float Snappy::snappy ZLIB::ZLIB)
gradwell_layer(checkpoint PUBLIC gradwell_membership)
gradwell_layer(monitor PUBLIC gradwell_membership)
embed_files(gradwell_monitor ${PROJECT_SOURCE_DIR}/web ${generated}/web_files.cc)
gradwell_layer(server PUBLIC gradwell_checkpoint)
gradwell_layer(master PUBLIC gradwell_checkpoint gradwell_monitor)
gradwell_layer(client PUBLIC gradwell_data gradwell_checkpoint)
gradwell_layer(launch PUBLIC gradwell_server gradwell_master)
gradwell_layer(agent PUBLIC gradwell_launch PRIVATE ${ARCHIVE_LIBRARY})
# Drops libarchive's other formats, and with them the need for their libraries.
target_link_options(gradwell_agent INTERFACE LINKER:--gc-sections)
gradwell_layer(models PUBLIC gradwell_client)
gradwell_layer(bench PUBLIC gradwell_client gradwell_launch)
gradwell_layer(chaos PUBLIC gradwell_client gradwell_launch)
gradwell_layer(capi PUBLIC gradwell_client)
target_compile_definitions(gradwell_capi PRIVATE GRADWELL_VERSION="${PROJECT_VERSION}")

file(GLOB commands CONFIGURE_DEPENDS cli/*.cc)
add_executable(gradwell ${commands})
target_link_libraries(gradwell PRIVATE gradwell_agent gradwell_bench gradwell_chaos gradwell_models
                                       CLI11::CLI11)
target_compile_definitions(gradwell PRIVATE GRADWELL_VERSION="${PROJECT_VERSION}")
set_target_properties(gradwell PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# What users link: the C++ client and the C interface. It is shared, so that they need none of its
# dependencies' headers, and C programs need no C++ linker.
add_library(gradwell_library SHARED $<TARGET_OBJECTS:gradwell_capi>)
add_library(gradwell::gradwell ALIAS gradwell_library)
target_link_libraries(gradwell_library PRIVATE $<LINK_LIBRARY:WHOLE_ARCHIVE,gradwell_client>)
target_link_options(gradwell_library PRIVATE
                    LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/capi/exports.map)
target_include_directories(gradwell_library INTERFACE
                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(gradwell_library INTERFACE cxx_std_20)
set_target_properties(gradwell_library PROPERTIES
  OUTPUT_NAME gradwell EXPORT_NAME gradwell VERSION ${PROJECT_VERSION}
  SOVERSION ${PROJECT_VERSION_MAJOR} LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/capi/exports.map)

if(GRADWELL_BUILD_PYTHON)
  add_subdirectory(python)
endif()
