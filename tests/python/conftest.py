import pytest


@pytest.fixture(autouse=True)
def jit_compiles():
    """These tests are about falling back too, and each says what must compile."""
