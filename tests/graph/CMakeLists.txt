kiln_test(graph USES kiln_graph)
