# The programs of tools/bench/many_cores.py.

add_executable(record_tasks tools/bench/replay/record.c)
add_executable(replay_costs tools/bench/replay/costs.c)

# The pool is compiled again, for the simulated machine, and takes the place of the runtime's.
file(GLOB pool_sources CONFIGURE_DEPENDS runtime/pool/*.c)
add_library(simulated_pool OBJECT ${pool_sources})
target_compile_options(simulated_pool PRIVATE -include tools/bench/replay/hooks.h)
set_target_properties(simulated_pool PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_executable(replay_tasks tools/bench/replay/replay.c tools/bench/replay/machine.c)
target_link_libraries(replay_tasks PRIVATE simulated_pool)

foreach(target record_tasks replay_costs simulated_pool replay_tasks)
  target_link_libraries(${target} PRIVATE layer_runtime)
endforeach()
