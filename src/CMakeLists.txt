# One library for each layer. USES names the layers whose headers it may include, each of which must
# be defined before it. scripts/check_layers.py holds the sources to these lists.
function(gradwell_uses target)
  list(TRANSFORM ARGN PREPEND gradwell_)
  target_link_libraries(${target} PUBLIC ${ARGN})
endfunction()

function(gradwell_layer name)
  cmake_parse_arguments(LAYER "" "" "USES;PUBLIC;PRIVATE" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS ${name}/*.cc)
  add_library(gradwell_${name} STATIC ${sources})
  gradwell_uses(gradwell_${name} ${LAYER_USES})
  target_link_libraries(gradwell_${name} PUBLIC ${LAYER_PUBLIC} PRIVATE ${LAYER_PRIVATE})
endfunction()

gradwell_layer(base PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                    PRIVATE Boost::headers plain::xxhash ${CMAKE_DL_LIBS})
target_compile_features(gradwell_base PUBLIC cxx_std_20)
target_include_directories(gradwell_base PUBLIC ${PROJECT_SOURCE_DIR}/include .)

gradwell_layer(spill USES base)
gradwell_layer(param USES base spill PRIVATE plain::hwy)
# Highway includes a file again for each kind of CPU.
set_target_properties(gradwell_param PROPERTIES UNITY_BUILD OFF)
# Below this level, GCC leaves its loops scalar.
set_source_files_properties(param/row_codec.cc PROPERTIES COMPILE_OPTIONS -O3)

gradwell_layer(wire USES base param PUBLIC protobuf::libprotobuf-lite)
set(generated ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
foreach(proto IN ITEMS chain history manifest messages serving stream tasks usage)
  add_custom_command(
    OUTPUT ${generated}/wire/${proto}.pb.cc ${generated}/wire/${proto}.pb.h
    COMMAND protobuf::protoc --proto_path=. --cpp_out=${generated} wire/${proto}.proto
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    DEPENDS wire/${proto}.proto wire/messages.proto wire/stream.proto wire/usage.proto)
  target_sources(gradwell_wire PRIVATE ${generated}/wire/${proto}.pb.cc)
endforeach()
target_include_directories(gradwell_wire SYSTEM PUBLIC ${generated})

gradwell_layer(records USES base param wire)
gradwell_layer(shard USES base param spill wire)
gradwell_layer(chain USES base records shard spill wire)
gradwell_layer(net USES base wire PUBLIC Boost::headers PRIVATE OpenSSL::SSL)
gradwell_layer(http USES base net wire)
gradwell_layer(store USES base http net records wire PRIVATE OpenSSL::Crypto)
gradwell_layer(membership USES base http net records store wire)
gradwell_layer(data USES base wire PUBLIC Iconv::Iconv
                    PRIVATE FastFloat::fast_float plain::snappy ZLIB::ZLIB)
gradwell_layer(streams USES base data wire)
gradwell_layer(history USES base data membership records wire)
gradwell_layer(modelfile USES base param)
gradwell_layer(checkpoint USES base modelfile param records shard wire)
gradwell_layer(monitor USES base http membership net records wire)
embed_files(gradwell_monitor ${PROJECT_SOURCE_DIR}/web ${generated}/web_files.cc)
gradwell_layer(server USES base chain checkpoint http membership net param records shard spill
                           wire)
gradwell_layer(master USES base checkpoint history membership monitor net param records store wire)
gradwell_layer(calls USES base membership net param records wire)
gradwell_layer(creation USES base calls param records)
gradwell_layer(datasets USES base calls data history membership net param records store streams
                             wire)
gradwell_layer(client USES base calls creation data datasets membership modelfile param records
                           streams)
gradwell_layer(launch USES base master membership monitor net records server store)
gradwell_layer(agent USES base http launch membership monitor records server store
                     PRIVATE plain::archive)
# Drops libarchive's other formats, and with them the need for their libraries.
target_link_options(gradwell_agent INTERFACE LINKER:--gc-sections)
gradwell_layer(models USES base client data datasets membership modelfile param)
gradwell_layer(serving USES base checkpoint data http membership modelfile models net param records
                            shard wire)
gradwell_layer(bench USES base launch net param wire PRIVATE gradwell_client)
gradwell_layer(chaos USES base checkpoint client datasets launch membership net param)
gradwell_layer(capi USES base client param)
target_compile_definitions(gradwell_capi PRIVATE GRADWELL_VERSION="${PROJECT_VERSION}")

# The simulator has its own versions of these. Each is compiled alone, so that the linker can leave
# it out.
set_source_files_properties(base/local_file_system.cc base/system.cc net/event_loop.cc
                            net/rendezvous.cc net/socket.cc store/gateway_store.cc
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

file(GLOB commands CONFIGURE_DEPENDS cli/*.cc)
add_executable(gradwell ${commands})
gradwell_uses(gradwell agent base bench calls chaos checkpoint client data datasets launch master membership
                       modelfile models monitor net param records server serving spill streams)
target_link_libraries(gradwell PRIVATE CLI11::CLI11)
target_compile_definitions(gradwell PRIVATE GRADWELL_VERSION="${PROJECT_VERSION}")
set_target_properties(gradwell PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

# It takes only a header from base. Sanitizers would mistake what Arrow's own binaries do.
if(arrow_libraries)
  file(GLOB helper_sources CONFIGURE_DEPENDS arrow_helper/*.cc)
  add_executable(gradwell-arrow ${helper_sources})
  target_include_directories(gradwell-arrow PRIVATE .)
  target_include_directories(gradwell-arrow SYSTEM PRIVATE ${arrow_dir}/include)
  target_link_libraries(gradwell-arrow PRIVATE ${arrow_libraries} Threads::Threads)
  target_compile_options(gradwell-arrow PRIVATE -fno-sanitize=all)
  target_link_options(gradwell-arrow PRIVATE -fno-sanitize=all)
  set_target_properties(gradwell-arrow PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  add_dependencies(gradwell gradwell-arrow)
endif()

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
