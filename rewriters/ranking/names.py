"""What a name suggests about a size. Weak evidence: `roles` asks only where structure says nothing."""

import re
from functools import lru_cache

from rewriters.ranking.plausible import Role


def _table(*rows: tuple[str, Role]) -> list[tuple[re.Pattern[str], Role]]:
    return [(re.compile(pattern), role) for pattern, role in rows]


# Matched against the name in lower case with `_` between and around its words. The first match wins.
_SIZES = _table(
    (r"_(n?sms?|cus?|cores?|xcds?|ctas|programs|multi_processor)_", Role.PROCESSORS),
    (r"_(block_)?d_?model_(pow2_|qk_|v_)|_block_d_?(model|head|pe|v)_|_block_head_?dim_", Role.HEAD_SIZE),
    (r"_per_(block|program|prog|thread|tile|cta|warp|page|chunk|group)_", Role.TILE),
    (
        r"_(blocks|pages|tiles|chunks)_per_|_max_(num_)?(blocks|pages)_|_table_(width|len|size|cols)_",
        Role.BLOCKS,
    ),
    (r"_(block|blk|tile|chunk|page|group|vec|pack|warp|split|segment)_?(size|len|shape)_", Role.TILE),
    (r"_(block|page|slot)_(count|num)_|_(num|n|total)_(kv_|gpu_)?(pages|slots|blocks?)_", Role.PAGES),
    (r"^_k?_?(block|blk|tile|chunk|page|vec|group|pack|warp)_|_(block|tile|chunk)_$", Role.TILE),
    (r"vocab|_(n|num)_classes_", Role.VOCABULARY),
    (r"_head_?(dim|size)|_(hdim|dhead|d_head|state_size|dstate|d_state|dk|dv)_|_lora_rank_", Role.HEAD_SIZE),
    (r"_(rope|rotary|rot|nope|qk|q|k|v|kv|pe|state|head_[kv])_dim_|_d_(qk|k|v|rope|nope)_", Role.HEAD_SIZE),
    (r"_ratio_|_heads_per_|_per_kv_|_top_?k_|_next_n_", Role.FEW),
    (r"_n?heads?_|_(n|num)_[qkv]{0,2}h_|^_(h_?[qkvg]|h_?kv|[qkvn]h|n_?kv_?h?)_$", Role.HEADS),
    (r"_n?experts?_", Role.EXPERTS),
    (
        r"_n?(splits?|split_?k|segments|groups?|ranks?|world|stages|layers|loras|taps|slices|parts|warps|hc|mult)_",
        Role.FEW,
    ),
    (
        r"_(kernel|conv)_(size|width)_|_state_(len|width)_|_(draft|spec|speculative|accept|accepted)_|_(bits|itemsize|element_size)_",
        Role.FEW,
    ),
    (r"_n?(elements|elems?|numel)_|_total_(size|bytes)_|_nbytes_", Role.ELEMENTS),
    (r"_(pages|slots)_|_(cache|pool)_size_", Role.PAGES),
    (r"_n?(chunks|tiles|blocks)_|^_n[tcb]_$", Role.BLOCKS),
    (r"_n?(tokens?|toks|rows?)_|_total_(q|k|kv|seq_?len|len)_|_nnz_|^_em_$", Role.TOKENS),
    (r"_n?(batch|batches|bs|bsz|reqs?|requests|seqs|sequences)_", Role.BATCH),
    (r"_(seq_?lens?|seq|n_ctx|context|sl|lens?|length|seqlen[qk]|[qk]len)_", Role.SEQUENCE),
    (
        r"hidden|_n?(cols?|columns|features?|channels|inter|intermediate|d_model|embed|embedding)_",
        Role.HIDDEN,
    ),
)

_INDICES = _table(
    (r"expert|_eid_|^_e_(id|idx)_", Role.EXPERTS),
    (r"lora|adapter|_weight_(index|indices)_|_(rank|layer|split|group|level|count|cnt|flag)s?_", Role.FEW),
    (r"_heads?_|^_(pid|i|off|cur)_hq?_", Role.HEADS),
    (r"_(cu|cum|cumsum|indptr|bos|eos|start|starts|offsets?)_", Role.TOKENS),
    (r"_(pos|positions?|lens?|lengths?|seq_?lens?|seqlens?)_", Role.SEQUENCE),
    (r"_(req|reqs|request|batch|state|states|mapping)_(idx|ids?|index|indices|pool)_|^_i_[nb]_$", Role.BATCH),
    (r"_(pages?|slots?|locs?|cache|physical|block_(tables?|id[sx]?|index|number|num))_|_kv_ind", Role.PAGES),
    (r"_(req|request|batch|seq)_|^_(pid|off)_[bz]_$", Role.BATCH),
    (r"_(input|token)_ids?_$|vocab|_(labels?|targets?)_", Role.VOCABULARY),
    (r"_(tokens?|tok|rows?|perm|sorted|src|dst|dest)_", Role.TOKENS),
)

# Tensors with a handful of values for each token, whatever their rank.
_THIN = re.compile(
    r"_d?(lse|logsumexp|rstd|mean|delta|alibi|slopes?|(de)?scales?|amax|bias|loss|losses|lens|lengths|counts?"
    r"|ids?|idx|index|indices|indptr|offsets|positions|locs?|slots|mapping|tables?|topk|labels?|seqlens)_"
)
_BATCH_STRIDE = re.compile(r"_batch_|^_stride_[a-z]{0,2}z_$")
_STRIDE = re.compile(r"stride|_pitch_|^_ld[a-dm]?_$")
_WIDENING_FLAG = re.compile(r"64|_(long|large|wide|big|huge)_")


@lru_cache(maxsize=8192)
def words(name: str) -> str:
    """`params.headDim` gives `_head_dim_`."""
    last = name.rsplit(".", 1)[-1]
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", last)
    return "_" + "_".join(re.findall(r"[a-z0-9]+", spaced.lower())) + "_"


def _first_match(table: list[tuple[re.Pattern[str], Role]], name: str) -> Role | None:
    text = words(name)
    return next((role for pattern, role in table if pattern.search(text)), None)


@lru_cache(maxsize=8192)
def role_of_size(name: str) -> Role | None:
    return _first_match(_SIZES, name)


@lru_cache(maxsize=8192)
def role_of_index(name: str) -> Role | None:
    """What an index of this name, or one loaded from a tensor of this name, runs over."""
    return _first_match(_INDICES, name)


def is_an_index_of_one(name: str) -> bool:
    """Of one expert or page, unlike `expert_offsets` or `block_table`."""
    return bool(re.search(r"_(expert|block|page)s?_(ids?|idx|index|indices|number|num)_$", words(name)))


def is_tile(name: str) -> bool:
    return role_of_size(name) is Role.TILE or bool(re.fullmatch(r"B[A-GI-Z][A-Z]?", name))


def is_thin_tensor(name: str) -> bool:
    return bool(_THIN.search(words(name)))


def is_weight(name: str) -> bool:
    return "weight" in words(name)


def is_batch_stride(name: str) -> bool:
    return bool(_BATCH_STRIDE.search(words(name)))


def is_stride(name: str) -> bool:
    return bool(_STRIDE.search(words(name)))


def is_widening_flag(name: str) -> bool:
    return bool(_WIDENING_FLAG.search(words(name)))
