# Installs the libraries, headers and command, with a CMake package and pkg-config files that name
# no absolute path, so that the prefix can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Installs TARGET as Weir::NAME, with the headers of the layers that follow.
function(weir_install_library target name)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  install(TARGETS ${target} EXPORT Weir INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  foreach(layer ${ARGN})
    install(DIRECTORY ${PROJECT_SOURCE_DIR}/${layer}/include/ TYPE INCLUDE)
  endforeach()
endfunction()

function(weir_install_pkg_config name description)
  file(RELATIVE_PATH prefix_from_here ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
       ${CMAKE_INSTALL_PREFIX})
  string(REGEX REPLACE "/$" "" prefix_from_here "${prefix_from_here}")
  # An absolute folder stays as it is.
  set(prefix_variable "\${prefix}")
  cmake_path(APPEND prefix_variable ${CMAKE_INSTALL_LIBDIR} OUTPUT_VARIABLE libdir)
  cmake_path(APPEND prefix_variable ${CMAKE_INSTALL_INCLUDEDIR} OUTPUT_VARIABLE includedir)
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/weir.pc.in package/${name}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/package/${name}.pc
          DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

weir_install_library(libweir_rt runtime runtime)
weir_install_library(libweir_rt_static runtime_static)
weir_install_pkg_config(weir_rt "Runs models that Weir has compiled")
if(WEIR_COMPILER)
  weir_install_library(libweir weir ir frontend codegen tools/model tools/train tools/inspect)
  weir_install_pkg_config(weir "Compiles and runs tensor programs and ONNX models")
  set_target_properties(weir PROPERTIES EXPORT_NAME command)
  install(TARGETS weir EXPORT Weir)
  install(FILES ${PROJECT_SOURCE_DIR}/docs/weir.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Weir)
install(EXPORT Weir NAMESPACE Weir:: FILE WeirTargets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(package/WeirConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${CMAKE_CURRENT_LIST_DIR}/WeirConfig.cmake
              ${PROJECT_BINARY_DIR}/package/WeirConfigVersion.cmake DESTINATION ${package_folder})
