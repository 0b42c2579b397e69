from benchmarks.instruction_sets import level_peers

PEERS_NOTE = level_peers()  # before any suite imports a peer
