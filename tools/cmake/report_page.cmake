# Joins the HTML report's page, the files that it names and dagre into one list of bytes.

find_file(WEIR_DAGRE dagre.min.js NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH
          PATHS ${PROJECT_SOURCE_DIR}/.cache/dagre/usr /usr /usr/local
          PATH_SUFFIXES share/nodejs/dagre/dist lib/node_modules/dagre/dist
          DOC "dagre 0.8, which lays out the HTML report's graph")

function(weir_read_page_file file variable)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${file})
  file(READ ${file} text)
  set(${variable} "${text}" PARENT_SCOPE)
endfunction()

function(weir_report_page variable)
  set(folder ${PROJECT_SOURCE_DIR}/tools/inspect/report/page)
  weir_read_page_file(${folder}/page.html page)
  string(REGEX MATCHALL "[a-z/]+\\.(css|js)" names "${page}")
  foreach(name ${names})
    weir_read_page_file(${folder}/${name} text)
    string(REPLACE "<link rel=\"stylesheet\" href=\"${name}\">" "<style>\n${text}</style>" page "${page}")
    string(REPLACE "<script src=\"${name}\">" "<script>\n${text}" page "${page}")
  endforeach()

  # Every report is a copy of dagre, so it carries the notice that the licence asks for.
  weir_read_page_file(${WEIR_DAGRE} dagre)
  set(notice "dagre and graphlib are by Chris Pettitt, and lodash by the OpenJS Foundation and others.")
  string(APPEND notice "\nAll are under the MIT licence.")
  cmake_path(GET WEIR_DAGRE PARENT_PATH dist)
  foreach(licence ${dist}/../LICENSE ${dist}/../../../doc/node-dagre-layout/copyright)
    if(EXISTS ${licence})
      file(READ ${licence} text)
      string(APPEND notice "\n\n${text}")
    endif()
  endforeach()
  string(REPLACE "<!-- dagre -->" "<!-- ${notice} -->\n<script>${dagre}</script>" page "${page}")
  set(${variable} "${page}" PARENT_SCOPE)
endfunction()

set(page_bytes "")
if(WEIR_DAGRE)
  weir_report_page(page)
  string(HEX "${page}" page_bytes)
  string(REGEX REPLACE "(..)" "0x\\1," page_bytes ${page_bytes})
else()
  message(STATUS "Leaving out the HTML report, which needs dagre: see tools/setup")
endif()
file(CONFIGURE OUTPUT generated/report_page.inc CONTENT "${page_bytes}\n")
target_include_directories(layer_inspect PRIVATE ${PROJECT_BINARY_DIR}/generated)

# The roofline's peak must be fused and optimised in every kind of build.
set_source_files_properties(tools/inspect/report/fma_trial.c PROPERTIES COMPILE_OPTIONS
                            "-O2;-ffp-contract=fast;-fno-sanitize=all")
