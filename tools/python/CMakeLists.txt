# The Python package. An ordinary build leaves it in python/, for PYTHONPATH. The target `wheel` and
# the component `python` are what pyproject.toml packs.

if(SKBUILD)
  set(required REQUIRED)
endif()
find_package(Python 3.11 ${required} COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(STATUS "Leaving out the Python package, which needs python3-dev")
  return()
endif()

file(GLOB native_sources CONFIGURE_DEPENDS native/*.c)
add_library(python_objects OBJECT ${native_sources})
target_include_directories(python_objects SYSTEM PRIVATE ${Python_INCLUDE_DIRS}
                           ${DLPACK_INCLUDE_DIR})
target_include_directories(python_objects PRIVATE
                           $<TARGET_PROPERTY:libweir,INTERFACE_INCLUDE_DIRECTORIES>)

function(weir_extension name library folder)
  add_library(${name} MODULE ${ARGN} $<TARGET_OBJECTS:python_objects>)
  target_link_libraries(${name} PRIVATE ${library} Threads::Threads m)
  set_target_properties(${name} PROPERTIES PREFIX "" OUTPUT_NAME _native SUFFIX .abi3.so
                        LIBRARY_OUTPUT_DIRECTORY ${folder})
endfunction()

# ---- In the build folder --------------------------------------------------------------------

weir_extension(python libweir weir)
file(GLOB package_files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} weir/*)
list(FILTER package_files EXCLUDE REGEX __pycache__)
file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/weir)
foreach(file ${package_files})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${CMAKE_CURRENT_BINARY_DIR}/${file} SYMBOLIC)
endforeach()

# ---- In the wheel ---------------------------------------------------------------------------

# One library holds libweir, LLVM and the command. The command's calls to libzip are weak, and only
# its launcher links that. So Python never loads our copy of it, nor of the OpenSSL that it brings,
# in place of the system's.
add_library(wheel_command STATIC EXCLUDE_FROM_ALL ${cli_sources})
target_link_libraries(wheel_command PRIVATE layer_inspect)
add_custom_command(TARGET wheel_command POST_BUILD VERBATIM
                   COMMAND ${CMAKE_OBJCOPY} --redefine-sym main=command_main --wildcard
                           --weaken-symbol=zip_*
                           $<TARGET_FILE:wheel_command>)

# LLVM's compression libraries go in too, where there are archives of them.
get_target_property(llvm_libraries llvm_embedded INTERFACE_LINK_LIBRARIES)
foreach(name z zstd)
  find_library(${name}_ARCHIVE lib${name}.a)
  if(${name}_ARCHIVE)
    list(TRANSFORM llvm_libraries REPLACE ".*/lib${name}\\.so.*" ${${name}_ARCHIVE})
  endif()
endforeach()
weir_shared_library(wheel_library weir_python LAYERS runtime ir frontend passes codegen tools/model
                    tools/train tools/inspect
                    LIBRARIES wheel_command ${runtime_libraries} ${llvm_libraries})
target_sources(wheel_library PRIVATE command/entry.c)
target_link_options(wheel_library PRIVATE -static-libgcc LINKER:-Bsymbolic)
set_target_properties(wheel_library PROPERTIES EXCLUDE_FROM_ALL ON)
set_property(TARGET wheel_library PROPERTY VERSION) # A wheel cannot hold symbolic links.
set_property(TARGET wheel_library PROPERTY SOVERSION)

weir_extension(wheel_extension wheel_library wheel EXCLUDE_FROM_ALL)
set_target_properties(wheel_extension PROPERTIES INSTALL_RPATH $ORIGIN/lib)

# An old-style search path, because it also serves the libraries that these libraries need.
add_executable(wheel_launcher EXCLUDE_FROM_ALL command/launcher.c)
target_link_libraries(wheel_launcher PRIVATE wheel_library -Wl,--no-as-needed ${ZIP_LIBRARY})
target_link_options(wheel_launcher PRIVATE LINKER:--disable-new-dtags)
set_target_properties(wheel_launcher PROPERTIES OUTPUT_NAME weir RUNTIME_OUTPUT_DIRECTORY wheel
                      INSTALL_RPATH $ORIGIN)
add_custom_target(wheel DEPENDS wheel_extension wheel_launcher)

set(component COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS wheel_extension DESTINATION weir ${component})
install(TARGETS wheel_library wheel_launcher DESTINATION weir/lib ${component})
install(FILES command/_weir_command.py DESTINATION . ${component})
install(CODE "set(launcher $<TARGET_FILE:wheel_launcher>)
              set(linked ${LLVM_CONFIG} ${CK_ARCHIVE} ${JSON_ARCHIVE} ${z_ARCHIVE} ${zstd_ARCHIVE})
              include(${CMAKE_CURRENT_SOURCE_DIR}/bundle.cmake)" ${component})
