# Defines the target `cuda_runtime`, from a toolkit or from NVIDIA's wheels. preheat does not need it, but the examples
# allocate memory with it, as users do. It is linked statically, so that they can be copied to another machine.
find_package(Threads REQUIRED)
list(APPEND cuda_roots $ENV{CUDA_HOME} /usr/local/cuda /opt/cuda)
find_path(CUDART_INCLUDE_DIR cuda_runtime_api.h HINTS ${cuda_roots} PATH_SUFFIXES include REQUIRED)
find_library(CUDART_LIBRARY cudart_static HINTS ${cuda_roots} PATH_SUFFIXES lib64 lib REQUIRED)
add_library(cuda_runtime INTERFACE)
target_include_directories(cuda_runtime SYSTEM INTERFACE "${CUDART_INCLUDE_DIR}")
target_link_libraries(cuda_runtime INTERFACE "${CUDART_LIBRARY}" Threads::Threads ${CMAKE_DL_LIBS} rt)
