# Turns the header that CUDA kernels include into a list of bytes, which the compiler hands to NVRTC.

set(device_header ${PROJECT_SOURCE_DIR}/codegen/cuda/weir_device.cuh)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${device_header})
file(READ ${device_header} device_header_bytes HEX)
string(REGEX REPLACE "(..)" "0x\\1," device_header_bytes ${device_header_bytes})
file(CONFIGURE OUTPUT generated/weir_device.inc CONTENT "${device_header_bytes}\n")
target_include_directories(layer_codegen PRIVATE ${PROJECT_BINARY_DIR}/generated)
