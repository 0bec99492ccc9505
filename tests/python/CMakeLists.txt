# The package is laid out as in the wheel, but of this build's binaries.
set(site ${CMAKE_CURRENT_BINARY_DIR}/site)
add_test(NAME Python.LayOut
         COMMAND sh -c [[rm -rf "$1" && mkdir "$1" && cp -r "$2/python/kiln" "$1" && "$0" --install "$3" --component wheel --prefix "$1"]]
                 ${CMAKE_COMMAND} ${site} ${PROJECT_SOURCE_DIR} ${PROJECT_BINARY_DIR})
set_tests_properties(Python.LayOut PROPERTIES FIXTURES_SETUP python_package)

function(python_tests file more_variables)
  foreach(case ${ARGN})
    add_test(NAME Python.${case} COMMAND ${PROJECT_BINARY_DIR}/venv/bin/python ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${case})
    set_tests_properties(Python.${case} PROPERTIES SKIP_RETURN_CODE 77 FIXTURES_REQUIRED python_package
                                                   ENVIRONMENT "PYTHONPATH=${site};KILN_TEST_BUILD=${PROJECT_BINARY_DIR};${more_variables}")
  endforeach()
endfunction()

set(fake_gpu LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/fakes/gpu)
python_tests(calls_test.py "${fake_gpu};FAKE_SECOND_GPU=apart" Header Kernels Streams Operations)
python_tests(hosts_test.py ${fake_gpu} Choice LlamaCppPython Pywhispercpp)
python_tests(frameworks_test.py "" Torch Cupy Jax)
