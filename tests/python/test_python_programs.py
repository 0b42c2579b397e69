import collections

from checks import python_programs


def test_random_programs_agree_and_most_calls_compile():
    ways = collections.Counter(way for seed in range(30) for way in python_programs.check(seed))
    assert ways["compiled whole"] > ways.total() / 2
