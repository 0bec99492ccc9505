if(NOT TARGET kiln_static OR NOT TARGET kiln_ops)
  return()
endif()

kiln_module(measure USES kiln_static kiln_jit kiln_cuda)
