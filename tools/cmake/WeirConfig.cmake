# What find_package(Weir) reads. It defines:
#   Weir::runtime         libweir_rt, which runs compiled models
#   Weir::runtime_static  the same as an archive
#   Weir::weir            libweir, which also compiles them
#   Weir::command         the weir command
include("${CMAKE_CURRENT_LIST_DIR}/WeirTargets.cmake")
