add_test(NAME Layout.DependenciesPointOneWay COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check.sh ${PROJECT_SOURCE_DIR})
