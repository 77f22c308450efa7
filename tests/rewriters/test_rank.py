"""Which operation comes first, and which of its failures leads."""

from textwrap import dedent

from rewriters import SourceTree, analyse
from rewriters.findings import REMOTE, Basis
from tests.support.github.kernels import faulty


def users(files):
    contents = {path: text.encode() for path, text in files.items()}
    return {
        each.entry.path: each.entry.users for each in analyse(SourceTree("p", contents, contents)).operations
    }


def test_an_import_counts_for_its_own_module_and_not_for_a_namesake():
    files = {"ops/fast.py": faulty("scale"), "ops/draft.py": faulty("scale")}
    assert users(files | {"model.py": "from ops.fast import scale\n"}) == {
        "ops/fast.py": 1,
        "ops/draft.py": 0,
    }


HEAD = "import torch\nimport triton\nimport triton.language as tl\n\n\n"


def operations(source):
    contents = {"ops.py": (HEAD + dedent(source)).encode()}
    return analyse(SourceTree("p", contents, contents)).operations


def test_an_operation_that_fails_only_beside_a_huge_tensor_comes_last():
    found = operations("""
        @triton.jit
        def maxima(x, out, width, per_row, BLOCK: tl.constexpr):
            row, part = tl.program_id(0), tl.program_id(1)
            values = tl.load(x + row.to(tl.int64) * width + part * 32 + tl.arange(0, 32))
            tl.store(out + row * per_row + part, tl.max(values))

        def amax(x):
            n_rows, hidden = x.shape
            out = torch.empty(n_rows, hidden // 32)
            maxima[(n_rows, hidden // 32)](x, out, hidden, hidden // 32, 32)
    """)
    assert found[0].first.overflow.rarity >= REMOTE


ATTEND = """
    @triton.jit
    def attend_kernel(q, k, slots, q_row, k_row, k_head, DIM: tl.constexpr, GROUP):
        token, head = tl.program_id(0), tl.program_id(1)
        lanes = tl.arange(0, DIM)
        slot = tl.load(slots + token)
        keys = tl.load(k + slot * k_row + head // GROUP * k_head + lanes)
        tl.store(q + token * q_row + head * DIM + lanes, keys)

    def attend(q, k_cache, slots):
        tokens, heads, head_dim = q.shape
        _, kv_heads, head_dim = k_cache.shape
        attend_kernel[(tokens, heads)](
            q, k_cache, slots, q.stride(0), k_cache.stride(0), k_cache.stride(1), head_dim, heads // kv_heads
        )
"""


def test_a_pool_leads_unless_its_index_may_be_wide_already():
    (typed,) = operations(ATTEND.replace("k_cache, slots, q.stride", "k_cache, slots.int(), q.stride"))
    assert [each.overflow.tensor for each in typed.findings] == ["k_cache", "q"]
    (untyped,) = operations(ATTEND)
    assert [(f.overflow.tensor, f.overflow.untyped) for f in untyped.findings] == [
        ("q", ""),
        ("k_cache", "slots"),
    ]


def test_the_last_head_of_a_group_is_told_by_the_number_of_groups():
    (attend,) = operations(ATTEND)
    assert "//" not in attend.first.overflow.condition + "".join(attend.limits)


def test_heads_may_be_outside_the_tokens_where_the_caller_chooses_the_axes():
    (copy,) = operations("""
        @triton.jit
        def zero_kernel(k, stride_s, stride_h, DIM: tl.constexpr):
            token, head = tl.program_id(0), tl.program_id(1)
            tl.store(k + token * stride_s + head * stride_h + tl.arange(0, DIM), 0)

        def zero(k, layout, seq_len, num_heads, head_dim):
            s, h = layout.index("s"), layout.index("h")
            zero_kernel[(seq_len, num_heads)](k, k.stride(s), k.stride(h), head_dim)
    """)
    assert {each.expression for each in copy.findings} == {"token * stride_s", "head * stride_h"}


def test_a_whole_row_beside_heads_is_no_example():
    (scale,) = operations("""
        @triton.jit
        def zero_kernel(x, size):
            tl.store(x + tl.program_id(0) * size, 0)

        def zero(x):
            batch, num_heads, seq_len, hidden = x.shape
            zero_kernel[(batch * num_heads,)](x, seq_len * hidden)
    """)
    assert scale.first.overflow.basis is Basis.CONDITION


def test_what_is_computed_from_a_limited_index_shares_its_limit():
    assert not operations("""
        @triton.jit
        def unpack_kernel(packed, out, total, width, bits, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            word = tl.load(packed + at % width + width * (at // width // (32 // bits)))
            tl.store(out + at, word, mask=at < total)

        def unpack(packed, scales, groups, bits):
            depth, breadth = groups.shape[0], scales.shape[1]
            out = torch.empty((depth, breadth))
            unpack_kernel[(triton.cdiv(out.numel(), 1024),)](packed, out, out.numel(), breadth, bits, 1024)
    """)


def test_a_loaded_index_stays_within_an_inner_axis():
    (gather,) = operations("""
        @triton.jit
        def zero_kernel(k, picks, stride_b, stride_h, stride_n, DIM: tl.constexpr):
            base = k + tl.program_id(0) * stride_b + tl.program_id(1) * stride_h
            block_idx = tl.load(picks)
            tl.store(base + (block_idx * 64 + tl.arange(0, 64))[:, None] * stride_n + tl.arange(0, DIM), 0)

        def zero(k, picks, batch, num_heads, head_dim):
            k = k.contiguous()
            zero_kernel[(batch, num_heads)](k, picks, k.stride(0), k.stride(1), k.stride(2), head_dim)
    """)
    assert not any("stride_n" in each.expression for each in gather.findings)


def test_a_tensor_that_is_twice_as_wide_as_its_walk_fails_first():
    (halves,) = operations("""
        @triton.jit
        def gate_kernel(both, out, both_row, out_row, N, BLOCK: tl.constexpr):
            row, at = tl.program_id(0), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + row * out_row + at, tl.load(both + row * both_row + at, at < N), at < N)

        def gate(both):
            tokens, N = both.size(0), both.size(1) // 2
            out = both.new_empty((tokens, N))
            gate_kernel[(tokens, triton.cdiv(N, 512))](both, out, both.stride(0), out.stride(0), N, 512)
    """)
    assert halves.first.overflow.tensor == "both"


def test_given_strides_make_the_columns_the_outer_axis():
    (store,) = operations("""
        @triton.jit
        def store_kernel(y, row_step, column_step, BLOCK: tl.constexpr):
            rows = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(y + rows * row_step + tl.program_id(1) * column_step, 0)

        def store(x):
            tokens, hidden = x.shape
            y = torch.empty_like(x).as_strided((tokens, hidden), (1, tokens))
            store_kernel[(tokens // 64, hidden)](y, y.stride(0), y.stride(1), 64)
    """)
    assert [each.expression for each in store.findings] == ["tl.program_id(1) * column_step"]
