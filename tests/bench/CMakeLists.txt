# Benchmarks are not tests: `./dev bench` runs them.
add_executable(interleave interleave.c)
target_link_options(interleave PRIVATE -pie)
