# Makes the libraries that users link, out of the layers.

# libweir holds the same runtime as libweir_rt. Neither binds its own symbols at link time, so in
# a program that links both, every call goes to the one that comes first.
function(weir_shared_library name output)
  cmake_parse_arguments(arg "" "" "LAYERS;LIBRARIES" ${ARGN})
  add_library(${name} SHARED)
  foreach(folder ${arg_LAYERS})
    get_filename_component(layer ${folder} NAME)
    target_sources(${name} PRIVATE $<TARGET_OBJECTS:layer_${layer}>)
    target_include_directories(${name} INTERFACE
                               $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/${folder}/include>)
  endforeach()
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES})
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/exports.map)
  # The default pool's workers outlive a dlclose, so their code must stay mapped.
  target_link_options(${name} PRIVATE LINKER:-z,nodelete LINKER:--version-script=${exports})
  if(NOT WEIR_SANITIZE)
    target_link_options(${name} PRIVATE LINKER:--no-undefined)
  endif()
  set_target_properties(${name} PROPERTIES OUTPUT_NAME ${output} LINKER_LANGUAGE C
                        VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}
                        LINK_DEPENDS ${exports})
endfunction()

weir_shared_library(libweir_rt weir_rt LAYERS runtime LIBRARIES ${runtime_libraries})
if(WEIR_COMPILER)
  weir_shared_library(libweir weir LAYERS runtime ir frontend passes codegen tools/model
                      tools/train tools/inspect
                      LIBRARIES ${runtime_libraries} llvm_embedded)
endif()

# libweir_rt.a is one object in which only the weir_ symbols are global, so that the names inside
# it cannot clash with a host program's.
set(runtime_object ${PROJECT_BINARY_DIR}/CMakeFiles/weir_rt.o)
add_custom_command(
  OUTPUT ${runtime_object}
  COMMAND ${CMAKE_LINKER} -r -o ${runtime_object} $<TARGET_OBJECTS:layer_runtime> ${CK_ARCHIVE}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=weir_* ${runtime_object}
  DEPENDS layer_runtime $<TARGET_OBJECTS:layer_runtime>
  COMMENT "Linking the runtime into one object"
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(libweir_rt_static STATIC ${runtime_object})
target_include_directories(libweir_rt_static INTERFACE
                           $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/runtime/include>)
target_link_libraries(libweir_rt_static INTERFACE -pthread m)
set_target_properties(libweir_rt_static PROPERTIES OUTPUT_NAME weir_rt LINKER_LANGUAGE C)
