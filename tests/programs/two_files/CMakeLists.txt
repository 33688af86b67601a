cmake_minimum_required(VERSION 3.20)
project(two_files CXX CUDA)

# Nothing here knows of branchstat. `main.cpp` goes to the host compiler, which also links.
add_executable(two_files main.cpp multiples.cu squares.cu)
target_include_directories(two_files PRIVATE include ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
