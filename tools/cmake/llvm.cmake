# Finds LLVM, as two targets: llvm_shared, which links quickly, and llvm_embedded, which is the
# static archives where they can be used and llvm_shared elsewhere.

# llvm-config rather than LLVM's CMake package, which would ask for a C++ compiler.
set(llvm_config_names llvm-config-19)
foreach(version RANGE 20 30)
  list(APPEND llvm_config_names llvm-config-${version})
endforeach()
find_program(LLVM_CONFIG NAMES ${llvm_config_names} llvm-config REQUIRED)

# The answer is empty when llvm-config has none.
function(ask_llvm variable)
  execute_process(COMMAND ${LLVM_CONFIG} ${ARGN} OUTPUT_VARIABLE answer RESULT_VARIABLE failed
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  if(failed)
    set(answer "")
  endif()
  set(${variable} "${answer}" PARENT_SCOPE)
endfunction()

ask_llvm(llvm_version --version)
if(NOT llvm_version VERSION_GREATER_EQUAL 19)
  message(FATAL_ERROR "Weir needs LLVM 19 or newer; ${LLVM_CONFIG} is \"${llvm_version}\". "
                      "Install llvm-19-dev, or set LLVM_CONFIG.")
endif()
ask_llvm(llvm_include_dir --includedir)
ask_llvm(llvm_shared_library --link-shared --libfiles)

# The archives and all that they need, or nothing if any of it is missing.
function(find_static_llvm variable)
  set(${variable} "" PARENT_SCOPE)
  ask_llvm(archives --link-static --libfiles x86codegen aarch64codegen passes)
  separate_arguments(archives UNIX_COMMAND "${archives}")
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libstdc++.a
                  OUTPUT_VARIABLE cxx_runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
  if(NOT archives OR NOT IS_ABSOLUTE "${cxx_runtime}")
    return()
  endif()

  # Of LLVM's own dependencies, the code that Weir calls reaches only these.
  ask_llvm(system_libraries --link-static --system-libs)
  foreach(name z zstd)
    if(" ${system_libraries} " MATCHES "( -l|/lib)${name}[ .]")
      find_library(LLVM_${name}_LIBRARY NAMES ${name} lib${name}.so.1)
      if(NOT LLVM_${name}_LIBRARY)
        return()
      endif()
      list(APPEND compression ${LLVM_${name}_LIBRARY})
    endif()
  endforeach()
  set(${variable} ${archives} ${cxx_runtime} ${compression} m ${CMAKE_DL_LIBS} PARENT_SCOPE)
endfunction()

if(WEIR_STATIC_LLVM OR NOT llvm_shared_library)
  find_static_llvm(llvm_static_libraries)
endif()
if(NOT llvm_shared_library AND NOT llvm_static_libraries)
  message(FATAL_ERROR "${LLVM_CONFIG} has no libraries that can be linked. Install llvm-19-dev.")
endif()

add_library(llvm_shared INTERFACE)
add_library(llvm_embedded INTERFACE)
if(llvm_shared_library)
  target_link_libraries(llvm_shared INTERFACE ${llvm_shared_library})
else()
  target_link_libraries(llvm_shared INTERFACE llvm_embedded)
endif()
if(llvm_static_libraries)
  message(STATUS "Linking LLVM ${llvm_version} statically")
  target_link_libraries(llvm_embedded INTERFACE ${llvm_static_libraries})
  # Without its static destructors, which an exit would run under the threads that compile.
  target_link_options(llvm_embedded INTERFACE -static-libgcc LINKER:--wrap=__cxa_atexit)
else()
  message(STATUS "Linking LLVM ${llvm_version} as a shared library")
  target_link_libraries(llvm_embedded INTERFACE llvm_shared)
endif()
