file(GLOB families CONFIGURE_DEPENDS */*.cpp)
kiln_module(ops USES kiln_formats)
target_sources(kiln_ops PRIVATE ${families})
target_compile_options(kiln_ops PRIVATE ${KILN_COLD_CODE})
