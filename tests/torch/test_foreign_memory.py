from lanewise.runtime.buffers import address_of, memory_at


def test_the_runner_finds_a_foreign_address_where_it_finds_an_arrays():
    assert address_of(memory_at(0x1234_5678_9AB0)) == 0x1234_5678_9AB0
