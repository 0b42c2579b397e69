"""Models that write to their buffers, against the same calls of the model itself."""

import copy
import pickle
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn
from torch.export import Dim

import lanewise as lw
from tests.support.saved_programs import take_apart

ROOM = 12


class Diary(nn.Module):
    """Writes in place, through a view, by an index and by assignment, and reads between."""

    def __init__(self):
        super().__init__()
        self.embedding = nn.Embedding(10, 4)
        self.register_buffer("count", torch.zeros((), dtype=torch.int64))
        self.register_buffer("rows", torch.zeros(ROOM, 4), persistent=False)
        self.register_buffer("level", torch.arange(8.0).view(4, 2).T)
        self.register_buffer("latest", torch.ones(4))

    def forward(self, ids):
        before, first = self.level.sum(0), self.level[0]
        self.level.mul_(0.5)
        x = self.embedding(ids)
        self.rows.index_copy_(0, self.count + torch.arange(ids.shape[0]), x)
        first.add_(self.rows.sum(0))
        self.count += ids.shape[0]
        self.latest = x[-1] + self.latest
        return before + first + self.embedding(ids + 1).sum(0), self.level, self.latest


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return Diary().eval().requires_grad_(False)


ARGUMENTS = (torch.tensor([1, 2, 3]),), None, ({0: Dim("length", max=ROOM)},)


@pytest.fixture(scope="module")
def program(model):
    return lw.from_torch(model, *ARGUMENTS)


def agree(session, model, *calls):
    for ids in calls:
        for ours, theirs in zip(session(ids), model(torch.tensor(ids)), strict=True):
            np.testing.assert_allclose(np.asarray(ours), theirs, rtol=1e-5, atol=1e-6)


def test_a_session_goes_on_as_the_model_does_and_importing_changes_no_buffer(model, program):
    assert model.count == 0
    assert not model.rows.any()
    assert program.state["rows"] == (lw.float32, (ROOM, 4))
    agree(program.start(), copy.deepcopy(model), [1, 2, 3], [4], [5], [6, 7])


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_a_graph_that_returns_its_buffers_imports_too(model):
    args, _, shapes = ARGUMENTS
    pure = torch.export.export(model, args, dynamic_shapes=shapes).run_decompositions({})
    agree(lw.from_torch(pure).start(), copy.deepcopy(model), [1, 2, 3], [4, 5])


def test_the_program_itself_points_to_start(program):
    for call in (lambda: program([1]), lambda: program.run({"ids": [1]})):
        with pytest.raises(lw.ArgumentError, match=r"program\.start\(\)"):
            call()


def test_reset_and_copies(model, program):
    session, twin = program.start(), copy.deepcopy(model)
    agree(session, twin, [1, 2])
    for other in (session.copy(), copy.copy(session), pickle.loads(pickle.dumps(session))):
        agree(other, copy.deepcopy(twin), [3], [4])
    agree(session, twin, [5])
    session.reset()
    agree(session, copy.deepcopy(model), [6], [7])


@pytest.mark.parametrize("ids", [[10], [9], [1, 9], [1] * 11, [1] * 13])
def test_a_call_that_fails_leaves_the_state_as_it_was(model, program, ids):
    session, twin = program.start(), copy.deepcopy(model)
    agree(session, twin, [1, 2])
    with pytest.raises((lw.BoundsError, lw.ShapeError)):
        session(ids)
    agree(session, twin, [3])


def test_threads_have_their_own_sessions_or_take_turns_at_one(model, program):
    def converse(token):
        agree(program.start(), copy.deepcopy(model), *[[token]] * ROOM)

    shared, twin = program.start(), copy.deepcopy(model)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(converse, range(8)))
        list(pool.map(shared, [[1]] * (ROOM - 1)))
    for _ in range(ROOM - 1):
        twin(torch.tensor([1]))
    agree(shared, twin, [2])


def test_only_the_first_call_compiles_whatever_the_layout(program):
    session, ids = program.start(), np.arange(18).reshape(9, 2)[:, 0] % 9
    session(ids[:2])
    before = lw.counters()["compiles"]
    for piece in (ids[2:3], lw.asarray(ids)[3:4], torch.tensor([4]), ids[5:]):
        session(piece)
    assert lw.counters()["compiles"] == before


def test_warm_and_explain_leave_the_state_alone(model, program):
    session, twin = program.start(), copy.deepcopy(model)
    agree(session, twin, [1, 2])
    session.warm({"length": [1, 5]})
    assert "rows" in lw.explain(session, np.array([3])).text()
    agree(session, twin, [4])


def test_state_makes_a_file_version_2_and_zeros_take_no_room(model, program, tmp_path):
    program.save(tmp_path / "m.lw")
    header = take_apart((tmp_path / "m.lw").read_bytes())[0]
    assert header.pop("__metadata__")["version"] == "2"
    assert header.keys() == {"embedding.weight", "level", "latest"}
    agree(lw.load(tmp_path / "m.lw").start(), copy.deepcopy(model), [1, 2], [3])

    plain = lw.from_torch(model.embedding, torch.tensor([1]))
    plain.save(tmp_path / "m.lw")
    assert take_apart((tmp_path / "m.lw").read_bytes())[0]["__metadata__"]["version"] == "1"
    assert plain.start()([1]).tolist() == plain([1]).tolist()


def test_a_size_at_which_only_the_state_differs_is_refused():
    class Skips(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("total", torch.zeros(()))

        def forward(self, x):
            if x.shape[0] != 1:
                self.total += x.sum()
            return x * 2

    session = lw.from_torch(Skips(), torch.ones(3), None, ({0: Dim.AUTO},)).start()
    with pytest.raises(lw.ShapeError, match="!= 1"):
        session(np.ones(1, np.float32))


def test_buffers_that_overlap_are_refused():
    class Overlapping(nn.Module):
        def __init__(self, start):
            super().__init__()
            whole = torch.zeros(6)
            self.register_buffer("a", whole[:3])
            self.register_buffer("b", whole[start : start + 3])

        def forward(self, x):
            return self.a.add_(x) + self.b

    with pytest.raises(lw.UnsupportedError, match="share memory: a and b"):
        lw.from_torch(Overlapping(2), torch.ones(3))
    apart = lw.from_torch(Overlapping(3), torch.ones(3)).start()
    assert [apart(np.ones(3, np.float32))[0].item() for _ in range(2)] == [1, 2]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_rows_of_a_table_do_not_pile_up_in_memory():
    table = nn.Embedding(4096, 128).requires_grad_(False)
    program = lw.from_torch(table, torch.tensor([1]))
    session = program.start()
    for row in range(0, 4096, 64):
        assert session([row]).tolist() == table.weight[row : row + 1].tolist()
    start = program._archive.contents.ctypes.data
    mapping = Path("/proc/self/smaps").read_text().partition(f"\n{start:08x}-")[2]
    assert int(re.search(r"Rss: +(\d+)", mapping)[1]) < 256
