kiln_test(platform USES kiln_platform)
