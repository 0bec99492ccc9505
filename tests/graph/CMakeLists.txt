kiln_test(graph USES kiln_api kiln_graph)
