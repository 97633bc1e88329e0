# Run at install time: copies the libraries that `launcher` needs into the wheel, and the licences
# of those and of the `linked` files.

# A shared LLVM stays out, since it brings half the system with it.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${launcher} RESOLVED_DEPENDENCIES_VAR libraries
     PRE_EXCLUDE_REGEXES "^ld-" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so" "^libLLVM")
list(FILTER libraries EXCLUDE REGEX libweir_python)
set(folder ${CMAKE_INSTALL_PREFIX}/weir/lib)
foreach(library ${libraries})
  cmake_path(GET library FILENAME name)
  file(COPY_FILE ${library} ${folder}/${name})
endforeach()

# Only Debian and its kin say where a file's licence is.
foreach(file ${libraries} ${linked})
  file(REAL_PATH ${file} file)
  string(REGEX REPLACE "^/usr" "*" pattern ${file})
  execute_process(COMMAND dpkg-query --search ${pattern} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:]+" package "${owner}")
  if(package AND EXISTS /usr/share/doc/${package}/copyright)
    file(MAKE_DIRECTORY ${folder}/licenses)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${folder}/licenses/${package})
  endif()
endforeach()
