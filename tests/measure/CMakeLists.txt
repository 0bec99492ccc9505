if(TARGET kiln_measure)
  kiln_test(measure USES kiln_measure)
endif()
