BEGIN TRANSACTION;
CREATE TABLE application_versions (
    version_id TEXT NOT NULL PRIMARY KEY,
    version_name TEXT NOT NULL UNIQUE,
    version_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL);
INSERT INTO "application_versions" VALUES('971fc11a-2baa-429a-b2c9-e4047d6d4a86','v1',1798550867000,1798550867000,'int64bot');
CREATE TABLE dbos_migrations (version INTEGER NOT NULL PRIMARY KEY);
INSERT INTO "dbos_migrations" VALUES(142);
CREATE TABLE deliveries (id TEXT PRIMARY KEY, received_at BIGINT NOT NULL);
INSERT INTO "deliveries" VALUES('45b73c7d-20b7-4a4d-878f-9d2fc2659526',1798550870);
INSERT INTO "deliveries" VALUES('ccb4c954-5c3d-4f38-a77e-3c43a7420ed0',1798550895);
INSERT INTO "deliveries" VALUES('40d34c70-cb17-415a-8bfe-a4814709c68d',1798550905);
INSERT INTO "deliveries" VALUES('b911c84b-94fc-4938-b08f-eb40e10fb48f',1798550912);
INSERT INTO "deliveries" VALUES('da584da5-fccf-45ae-93c5-50fc72578e78',1798550912);
INSERT INTO "deliveries" VALUES('226cdb73-25f9-4e43-af63-c5a62dc334a0',1798550921);
INSERT INTO "deliveries" VALUES('a192861d-6481-491f-b171-e8bf8f11a815',1798550921);
INSERT INTO "deliveries" VALUES('91fa2a2d-f0c8-46a4-9816-539347ea0cf7',1798550928);
INSERT INTO "deliveries" VALUES('8b9db8df-c063-42df-a32e-f37c5e451e3d',1798550934);
INSERT INTO "deliveries" VALUES('5633c709-3be2-4375-9761-9319db365639',1798550935);
INSERT INTO "deliveries" VALUES('6a78bf16-9ae9-41ce-a1cb-9d26ae8f6efa',1798550937);
CREATE TABLE "durable_object_state" (
    "application_name" TEXT NOT NULL,
    "object_name" TEXT NOT NULL,
    "object_id" TEXT NOT NULL,
    "key" TEXT NOT NULL,
    "value" TEXT NOT NULL,
    "serialization" TEXT,
    "updated_at" INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY ("application_name", "object_name", "object_id", "key")
);
CREATE TABLE "external_objects" (
    "object_key" TEXT NOT NULL,
    "store_id" TEXT NOT NULL,
    "workflow_uuid" TEXT NOT NULL,
    "created_at" INTEGER NOT NULL,
    PRIMARY KEY ("store_id", "object_key")
);
CREATE TABLE failures (
            subject TEXT PRIMARY KEY, installation BIGINT NOT NULL, repository BIGINT NOT NULL,
            kind TEXT NOT NULL, number BIGINT NOT NULL, delivery TEXT NOT NULL, reason TEXT NOT NULL,
            attempts BIGINT NOT NULL, failed_at BIGINT NOT NULL, retry_at BIGINT);
CREATE TABLE notifications (
    message_uuid TEXT NOT NULL DEFAULT (hex(randomblob(16))) PRIMARY KEY,
    destination_uuid TEXT NOT NULL,
    topic TEXT,
    message TEXT NOT NULL,
    created_at_epoch_ms INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000), "serialization" TEXT DEFAULT NULL, "consumed" BOOLEAN NOT NULL DEFAULT FALSE, consumed_by_function_id INTEGER,
    FOREIGN KEY (destination_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE "operation_outputs" (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    function_name TEXT NOT NULL DEFAULT '',
    output TEXT,
    error TEXT,
    child_workflow_id TEXT,
    started_at_epoch_ms INTEGER,
    completed_at_epoch_ms INTEGER,
    serialization TEXT,
    application_name TEXT DEFAULT NULL,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    PRIMARY KEY (workflow_uuid, function_id)
);
INSERT INTO "operation_outputs" VALUES('f93975a1-d034-4c67-964b-a65b97433adf',1,'perform','null',NULL,NULL,1798550868680,1798550869792,'portable_json','int64bot',1798550869000);
INSERT INTO "operation_outputs" VALUES('1c927d24-1c46-4831-9ddb-4dc895dda8a8',1,'perform','null',NULL,NULL,1798550869768,1798550870068,'portable_json','int64bot',1798550870000);
INSERT INTO "operation_outputs" VALUES('9a724d8f-3286-4540-952a-e33fab53e11e',1,'perform','null',NULL,NULL,1798550871022,1798550871086,'portable_json','int64bot',1798550871000);
INSERT INTO "operation_outputs" VALUES('ff747874-a7d7-4a61-8ca2-95c9c566b3a1',1,'perform','null',NULL,NULL,1798550870209,1798550884424,'portable_json','int64bot',1798550884000);
INSERT INTO "operation_outputs" VALUES('c4899789-fe5b-427f-a58f-3c2c39b04c3d',1,'perform','null',NULL,NULL,1798550884599,1798550895385,'portable_json','int64bot',1798550895000);
INSERT INTO "operation_outputs" VALUES('e14ad8ad-8bca-44ec-8266-0c40e014536c',1,'perform','null',NULL,NULL,1798550895660,1798550905036,'portable_json','int64bot',1798550905000);
INSERT INTO "operation_outputs" VALUES('75834be8-423b-4b0d-baa2-750cf7e5789d',1,'perform','null',NULL,NULL,1798550905284,1798550912429,'portable_json','int64bot',1798550912000);
INSERT INTO "operation_outputs" VALUES('6093334e-d221-4b81-b691-e9f3aaaa9f58',1,'perform','null',NULL,NULL,1798550912910,1798550921021,'portable_json','int64bot',1798550921000);
INSERT INTO "operation_outputs" VALUES('63ca9b0b-999f-4422-bd61-a0e2c8cbf3e0',1,'perform','null',NULL,NULL,1798550921514,1798550928149,'portable_json','int64bot',1798550928000);
INSERT INTO "operation_outputs" VALUES('15a90532-cf09-41b3-b101-1b1e4a68c4c3',1,'perform','null',NULL,NULL,1798550928518,1798550934339,'portable_json','int64bot',1798550934000);
INSERT INTO "operation_outputs" VALUES('f180ae7f-52b2-4f1d-9890-e35bb9e0bfa1',1,'perform','null',NULL,NULL,1798550934675,1798550935870,'portable_json','int64bot',1798550935000);
INSERT INTO "operation_outputs" VALUES('fb8cfdb2-1e40-4da7-bf8e-975e3a11dd21',1,'perform','null',NULL,NULL,1798550936088,1798550936967,'portable_json','int64bot',1798550936000);
INSERT INTO "operation_outputs" VALUES('8010ad64-0300-4cb9-b64a-17291873b814',1,'perform','null',NULL,NULL,1798550937350,1798550942938,'portable_json','int64bot',1798550942000);
CREATE TABLE queues (
    queue_id TEXT PRIMARY KEY DEFAULT (hex(randomblob(16))),
    name TEXT NOT NULL UNIQUE,
    concurrency INTEGER,
    worker_concurrency INTEGER,
    rate_limit_max INTEGER,
    rate_limit_period_sec REAL,
    priority_enabled BOOLEAN NOT NULL DEFAULT FALSE,
    partition_queue BOOLEAN NOT NULL DEFAULT FALSE,
    polling_interval_sec REAL NOT NULL DEFAULT 1.0,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
, "application_name" TEXT DEFAULT NULL, "partition_concurrency" INTEGER DEFAULT NULL, "partition_worker_concurrency" INTEGER DEFAULT NULL, "partition_rate_limit_max" INTEGER DEFAULT NULL, "partition_rate_limit_period_sec" REAL DEFAULT NULL);
INSERT INTO "queues" VALUES('6EC92F3CE08B08B04B5F5FC8565212B9','jobs',NULL,2,NULL,NULL,1,1,0.1,1798550867000,1798550867390,'int64bot',1,NULL,NULL,NULL);
INSERT INTO "queues" VALUES('16C8287BE08485C667F9B2BDC94B98CC','watch',NULL,2,NULL,NULL,1,1,0.5,1798550867000,1798550867434,'int64bot',1,NULL,NULL,NULL);
CREATE TABLE rate_limits (installation BIGINT PRIMARY KEY, ends_at BIGINT NOT NULL);
INSERT INTO "rate_limits" VALUES(1,0);
INSERT INTO "rate_limits" VALUES(-1,0);
CREATE TABLE repositories (
            id BIGINT PRIMARY KEY, installation BIGINT NOT NULL, full_name TEXT NOT NULL,
            suspended BOOLEAN NOT NULL, scanned_at BIGINT, snapshot TEXT);
INSERT INTO "repositories" VALUES(1,1,'maintainer/installed',0,1798550942,'{"condition": "scanned", "note": "", "commit": "40a9383be8f5707b4dc62a4b14cdb8938b37b0ab", "count": {"high": 7, "medium": 0, "skipped": 0}, "findings": [{"path": "ignored.py", "line": 10, "url": "http://127.0.0.1:39245/maintainer/installed/blob/40a9383be8f5707b4dc62a4b14cdb8938b37b0ab/ignored.py#L10", "function": "ignored_kernel", "expression": "row * row_stride", "confidence": "high", "condition": "(batch_size * seq_len - 1) * hidden_size >= 2**31", "first_failure": "524,289 rows (4 GiB)", "example": "1,048,575 \u00d7 4,096 = 4,294,963,200, which wraps to -4,096 (8 GiB)", "sizes": [{"name": "batch_size", "value": 4}, {"name": "seq_len", "value": 262144}, {"name": "hidden_size", "value": 4096}]}, {"path": "open.py", "line": 10, "url": "http://127.0.0.1:39245/maintainer/installed/blob/40a9383be8f5707b4dc62a4b14cdb8938b37b0ab/open.py#L10", "function": "open_kernel", "expression": "row * row_stride", "confidence": "high", "condition": "(batch_size * seq_len - 1) * hidden_size >= 2**31", "first_failure": "524,289 rows (4 GiB)", "example": "1,048,575 \u00d7 4,096 = 4,294,963,200, which wraps to -4,096 (8 GiB)", "sizes": [{"name": "batch_size", "value": 4}, {"name": "seq_len", "value": 262144}, {"name": "hidden_size", "value": 4096}]}, {"path": "refused.py", "line": 10, "url": "http://127.0.0.1:39245/maintainer/installed/blob/40a9383be8f5707b4dc62a4b14cdb8938b37b0ab/refused.py#L10", "function": "refused_kernel", "expression": "row * row_stride", "confidence": "high", "condition": "(batch_size * seq_len - 1) * hidden_size >= 2**31", "first_failure": "524,289 rows (4 GiB)", "example": "1,048,575 \u00d7 4,096 = 4,294,963,200, which wraps to -4,096 (8 GiB)", "sizes": [{"name": "batch_size", "value": 4}, {"name": "seq_len", "value": 262144}, {"name": "hidden_size", "value": 4096}]}, {"path": "reverted.py", "line": 10, "url": "http://127.0.0.1:39245/maintainer/installed/blob/40a9383be8f5707b4dc62a4b14cdb8938b37b0ab/reverted.py#L10", "function": "reverted_kernel", "expression": "row * row_stride", "confidence": "high", "condition": "(batch_size * seq_len - 1) * hidden_size >= 2**31", "first_failure": "524,289 rows (4 GiB)", "example": "1,048,575 \u00d7 4,096 = 4,294,963,200, which wraps to -4,096 (8 GiB)", "sizes": [{"name": "batch_size", "value": 4}, {"name": "seq_len", "value": 262144}, {"name": "hidden_size", "value": 4096}]}, {"path": "split_1.py", "line": 10, "url": "http://127.0.0.1:39245/maintainer/installed/blob/40a9383be8f5707b4dc62a4b14cdb8938b37b0ab/split_1.py#L10", "function": "split_1_kernel", "expression": "row * row_stride", "confidence": "high", "condition": "(batch_size * seq_len - 1) * hidden_size >= 2**31", "first_failure": "524,289 rows (4 GiB)", "example": "1,048,575 \u00d7 4,096 = 4,294,963,200, which wraps to -4,096 (8 GiB)", "sizes": [{"name": "batch_size", "value": 4}, {"name": "seq_len", "value": 262144}, {"name": "hidden_size", "value": 4096}]}, {"path": "split_2.py", "line": 10, "url": "http://127.0.0.1:39245/maintainer/installed/blob/40a9383be8f5707b4dc62a4b14cdb8938b37b0ab/split_2.py#L10", "function": "split_2_kernel", "expression": "row * row_stride", "confidence": "high", "condition": "(batch_size * seq_len - 1) * hidden_size >= 2**31", "first_failure": "524,289 rows (4 GiB)", "example": "1,048,575 \u00d7 4,096 = 4,294,963,200, which wraps to -4,096 (8 GiB)", "sizes": [{"name": "batch_size", "value": 4}, {"name": "seq_len", "value": 262144}, {"name": "hidden_size", "value": 4096}]}, {"path": "refused.cu", "line": 3, "url": "http://127.0.0.1:39245/maintainer/installed/blob/40a9383be8f5707b4dc62a4b14cdb8938b37b0ab/refused.cu#L3", "function": "clear", "expression": "token * hidden_size", "confidence": "high", "condition": "(num_tokens - 1) * hidden_size + 255 >= 2**31", "first_failure": "524,289 rows (8 GiB)", "example": "1,048,575 \u00d7 4,096 = 4,294,963,200, which wraps to -4,096 (16 GiB)", "sizes": [{"name": "hidden_size", "value": 4096}, {"name": "num_tokens", "value": 1048576}]}], "pulls": [{"number": 6, "title": "Fix 32-bit offset overflow in split_2_kernel", "state": "open", "action": "update"}, {"number": 5, "title": "Fix 32-bit offset overflow in split_1_kernel", "state": "open", "action": "update"}, {"number": 2, "title": "Fix 32-bit offset overflow in open_kernel", "state": "open", "action": "update"}, {"number": 7, "title": "Fix 32-bit offset overflow in clear", "state": "closed", "action": null}, {"number": 4, "title": "Fix 32-bit offset overflow in reverted_kernel", "state": "merged", "action": null}, {"number": 3, "title": "Fix 32-bit offset overflow in refused_kernel", "state": "closed", "action": null}, {"number": 1, "title": "Fix 32-bit offset overflow in merged_kernel", "state": "merged", "action": null}]}');
CREATE TABLE schema_version (version BIGINT NOT NULL);
INSERT INTO "schema_version" VALUES(2);
CREATE TABLE streams (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL,
    "offset" INTEGER NOT NULL, function_id INTEGER NOT NULL DEFAULT 0, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key, "offset"),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE timers (name TEXT PRIMARY KEY, fired_ms BIGINT NOT NULL);
INSERT INTO "timers" VALUES('sweep',1798550867452);
INSERT INTO "timers" VALUES('deliveries',1798550869668);
CREATE TABLE waiting (job_key TEXT PRIMARY KEY);
CREATE TABLE watch_lists (name TEXT PRIMARY KEY, digest TEXT);
INSERT INTO "watch_lists" VALUES('kernels','{"version": 1, "name": "kernels", "run": 1, "started_at": "2026-12-29T13:29:04Z", "finished_at": "2026-12-29T13:29:07Z", "counts": {"new": 2, "open": 0, "fixed": 0, "dropped": 0}, "repositories": [{"address": "127.0.0.1/maintainer/watched", "name": "maintainer/watched", "full_name": "maintainer/watched", "branch": null, "mode": "pr", "outcome": "scanned", "error": null, "scanned_at": "2026-12-29T13:29:05Z", "url": "http://127.0.0.1:39245/maintainer/watched", "commit": "41ff633985c8e18cbdb26de7c9de6c5e9c9a0d4e", "commit_url": "http://127.0.0.1:39245/maintainer/watched/commit/41ff633985c8e18cbdb26de7c9de6c5e9c9a0d4e", "policy": null, "offer": {"kind": "pull request", "url": "http://127.0.0.1:39245/maintainer/watched/pull/1", "note": null}, "skipped": [], "notes": [], "counts": {"new": 2, "open": 0, "fixed": 0, "dropped": 0}}], "findings": [{"repository": "maintainer/watched", "address": "127.0.0.1/maintainer/watched", "status": "new", "reason": "first scan", "first_seen": "2026-12-29T13:29:05Z", "fingerprint": "db69954173495e6a", "rule": "triton-offset-overflow", "confidence": "high", "path": "open.py", "line": 10, "end_line": 10, "url": "http://127.0.0.1:39245/maintainer/watched/blob/41ff633985c8e18cbdb26de7c9de6c5e9c9a0d4e/open.py#L10", "function": "open_kernel", "expression": "row * row_stride", "condition": "(batch_size * seq_len - 1) * hidden_size >= 2**31", "fails": "from 524,289 rows (4 GiB)", "example": "1,048,575 \u00d7 4,096 = 4,294,963,200, which wraps to -4,096 (8 GiB)", "tensor_bytes": 4294975488, "no_fix": null, "pull_requests": [{"number": 1, "url": "http://127.0.0.1:39245/maintainer/watched/pull/1"}], "patch": "patches/8c3ec506e977ad36.patch", "description": "patches/8c3ec506e977ad36.md", "command": null}, {"repository": "maintainer/watched", "address": "127.0.0.1/maintainer/watched", "status": "new", "reason": "first scan", "first_seen": "2026-12-29T13:29:05Z", "fingerprint": "4bda68ec7bd6b84e", "rule": "triton-offset-overflow", "confidence": "high", "path": "refused.py", "line": 10, "end_line": 10, "url": "http://127.0.0.1:39245/maintainer/watched/blob/41ff633985c8e18cbdb26de7c9de6c5e9c9a0d4e/refused.py#L10", "function": "refused_kernel", "expression": "row * row_stride", "condition": "(batch_size * seq_len - 1) * hidden_size >= 2**31", "fails": "from 524,289 rows (4 GiB)", "example": "1,048,575 \u00d7 4,096 = 4,294,963,200, which wraps to -4,096 (8 GiB)", "tensor_bytes": 4294975488, "no_fix": null, "pull_requests": [{"number": 2, "url": "http://127.0.0.1:39245/maintainer/watched/pull/2"}], "patch": "patches/8864ad349eb6a87b.patch", "description": "patches/8864ad349eb6a87b.md", "command": null}], "trend": [{"run": 1, "started_at": "2026-12-29T13:29:04Z", "new": 2, "open": 0, "fixed": 0, "dropped": 0, "first_scan": 2, "repositories": {"127.0.0.1/maintainer/watched": 2}}], "fixes": {"8c3ec506e977ad36": {"title": "Fix 32-bit offset overflow in open_kernel", "description": "<!-- int64bot:v1 fingerprints=db69954173495e6a -->\n> A bot, int64bot, wrote this change and its description. To refuse it, close the pull request: the bot will not propose these fixes again.\n\nThis kernel computes an offset in 32 bits. On a large tensor the offset wraps, which gives an illegal memory access or a wrong result. This change does the multiplication in 64 bits.\n\n### `open_kernel` fails from 524,289 rows\n\n`row * row_stride` at [`open.py:10`](http://127.0.0.1:39245/maintainer/watched/blob/41ff633985c8e18cbdb26de7c9de6c5e9c9a0d4e/open.py#L10) overflows when `(batch_size * seq_len - 1) * hidden_size >= 2**31`, in the names of [the launch at line 18](http://127.0.0.1:39245/maintainer/watched/blob/41ff633985c8e18cbdb26de7c9de6c5e9c9a0d4e/open.py#L18).\n\n- **Example:** 1,048,575 \u00d7 4,096 = 4,294,963,200, which wraps to \\-4,096, in a tensor of 8 GiB.\n- **First failure:** `batch_size * seq_len` = 524,289 rows, in a tensor of 4 GiB. From 1,048,577 the offset passes 2^32.\n- **Sizes:** `batch_size` = 4, `seq_len` = 262,144, `hidden_size` = 4,096 (from the bot''s table of plausible sizes); 2 bytes an element (a guess).\n- **Fix:** `row = tl.program_id(0).to(tl.int64)`\n\n### Precedents\n\n- [PR 804](https://redirect.github.com/linkedin/Liger-Kernel/pull/804) ([`b27b4c5f`](https://github.com/linkedin/Liger-Kernel/commit/b27b4c5f2c312f3e006c39bc3e62c6627c18d8a4)), merged in linkedin/Liger-Kernel: Cast the program id of RMSNorm and RoPE, where row offsets caused an illegal memory access.\n- [PR 251](https://redirect.github.com/linkedin/Liger-Kernel/pull/251) ([`58fd2bc8`](https://github.com/linkedin/Liger-Kernel/commit/58fd2bc85073fdb010164426c9b159cd8a0e9542)), merged in linkedin/Liger-Kernel: Cast the program id of the SwiGLU and GeGLU kernels.\n\n### What was checked\n\n- Each patched file parses.\n- Apart from casts, its syntax tree is unchanged.\n- Analysed again, the fixed products are 64-bit up to their use, and no new finding appears.\n- No widened value reaches a use that needs 32 bits, or a per-element division, in any compile-time branch.\n- **Not checked:** the code was not compiled and not run on a GPU, the project''s tests were not run, and the cost of the change in time or registers was not measured. The figures are computed from the source at `41ff6339`.\n\n<sub>To keep a line as it is, put `int64bot: ignore` in a comment on it. To leave out a folder or give your own sizes, use `.github/int64bot.toml`.</sub>\n", "patch": "--- a/open.py\n+++ b/open.py\n@@ -5,7 +5,7 @@\n \n @triton.jit\n def open_kernel(x_ptr, row_stride, n_cols, BLOCK: tl.constexpr):\n-    row = tl.program_id(0)\n+    row = tl.program_id(0).to(tl.int64)\n     cols = tl.arange(0, BLOCK)\n     pointers = x_ptr + row * row_stride + cols\n     tl.store(pointers, tl.load(pointers, mask=cols < n_cols) * 2, mask=cols < n_cols)\n"}, "8864ad349eb6a87b": {"title": "Fix 32-bit offset overflow in refused_kernel", "description": "<!-- int64bot:v1 fingerprints=4bda68ec7bd6b84e -->\n> A bot, int64bot, wrote this change and its description. To refuse it, close the pull request: the bot will not propose these fixes again.\n\nThis kernel computes an offset in 32 bits. On a large tensor the offset wraps, which gives an illegal memory access or a wrong result. This change does the multiplication in 64 bits.\n\n### `refused_kernel` fails from 524,289 rows\n\n`row * row_stride` at [`refused.py:10`](http://127.0.0.1:39245/maintainer/watched/blob/41ff633985c8e18cbdb26de7c9de6c5e9c9a0d4e/refused.py#L10) overflows when `(batch_size * seq_len - 1) * hidden_size >= 2**31`, in the names of [the launch at line 18](http://127.0.0.1:39245/maintainer/watched/blob/41ff633985c8e18cbdb26de7c9de6c5e9c9a0d4e/refused.py#L18).\n\n- **Example:** 1,048,575 \u00d7 4,096 = 4,294,963,200, which wraps to \\-4,096, in a tensor of 8 GiB.\n- **First failure:** `batch_size * seq_len` = 524,289 rows, in a tensor of 4 GiB. From 1,048,577 the offset passes 2^32.\n- **Sizes:** `batch_size` = 4, `seq_len` = 262,144, `hidden_size` = 4,096 (from the bot''s table of plausible sizes); 2 bytes an element (a guess).\n- **Fix:** `row = tl.program_id(0).to(tl.int64)`\n\n### Precedents\n\n- [PR 804](https://redirect.github.com/linkedin/Liger-Kernel/pull/804) ([`b27b4c5f`](https://github.com/linkedin/Liger-Kernel/commit/b27b4c5f2c312f3e006c39bc3e62c6627c18d8a4)), merged in linkedin/Liger-Kernel: Cast the program id of RMSNorm and RoPE, where row offsets caused an illegal memory access.\n- [PR 251](https://redirect.github.com/linkedin/Liger-Kernel/pull/251) ([`58fd2bc8`](https://github.com/linkedin/Liger-Kernel/commit/58fd2bc85073fdb010164426c9b159cd8a0e9542)), merged in linkedin/Liger-Kernel: Cast the program id of the SwiGLU and GeGLU kernels.\n\n### What was checked\n\n- Each patched file parses.\n- Apart from casts, its syntax tree is unchanged.\n- Analysed again, the fixed products are 64-bit up to their use, and no new finding appears.\n- No widened value reaches a use that needs 32 bits, or a per-element division, in any compile-time branch.\n- **Not checked:** the code was not compiled and not run on a GPU, the project''s tests were not run, and the cost of the change in time or registers was not measured. The figures are computed from the source at `41ff6339`.\n\n<sub>To keep a line as it is, put `int64bot: ignore` in a comment on it. To leave out a folder or give your own sizes, use `.github/int64bot.toml`.</sub>\n", "patch": "--- a/refused.py\n+++ b/refused.py\n@@ -5,7 +5,7 @@\n \n @triton.jit\n def refused_kernel(x_ptr, row_stride, n_cols, BLOCK: tl.constexpr):\n-    row = tl.program_id(0)\n+    row = tl.program_id(0).to(tl.int64)\n     cols = tl.arange(0, BLOCK)\n     pointers = x_ptr + row * row_stride + cols\n     tl.store(pointers, tl.load(pointers, mask=cols < n_cols) * 2, mask=cols < n_cols)\n"}}}');
CREATE TABLE watch_runs (
            watch_list TEXT NOT NULL, number BIGINT NOT NULL, started_at BIGINT NOT NULL, summary TEXT,
            PRIMARY KEY (watch_list, number));
INSERT INTO "watch_runs" VALUES('kernels',1,1798550944,'{"run": 1, "started_at": "2026-12-29T13:29:04Z", "new": 2, "open": 0, "fixed": 0, "dropped": 0, "first_scan": 2, "repositories": {"127.0.0.1/maintainer/watched": 2}}');
CREATE TABLE watched (
            watch_list TEXT NOT NULL, address TEXT NOT NULL, run BIGINT NOT NULL, listed_at BIGINT NOT NULL,
            entry TEXT NOT NULL, outcome TEXT, error TEXT, state TEXT, PRIMARY KEY (watch_list, address));
INSERT INTO "watched" VALUES('kernels','127.0.0.1/maintainer/watched',1,1798550944,'{"address": "127.0.0.1/maintainer/watched", "branch": null, "confidence": "high", "full_name": "maintainer/watched", "mode": "pr", "name": "maintainer/watched", "settings": {}, "url": "http://127.0.0.1:39245/maintainer/watched.git"}','scanned',NULL,'{"version": 1, "settled": "22e534caac844312", "analysis": "d9f0327358d9055c", "commit": "41ff633985c8e18cbdb26de7c9de6c5e9c9a0d4e", "url": "http://127.0.0.1:39245/maintainer/watched", "commit_url": "http://127.0.0.1:39245/maintainer/watched/commit/41ff633985c8e18cbdb26de7c9de6c5e9c9a0d4e", "scanned_at": 1798550945, "findings": [{"status": "open", "reason": null, "first_seen": 1798550945, "fingerprint": "db69954173495e6a", "rule": "triton-offset-overflow", "confidence": "high", "path": "open.py", "line": 10, "end_line": 10, "url": "http://127.0.0.1:39245/maintainer/watched/blob/41ff633985c8e18cbdb26de7c9de6c5e9c9a0d4e/open.py#L10", "function": "open_kernel", "expression": "row * row_stride", "condition": "(batch_size * seq_len - 1) * hidden_size >= 2**31", "fails": "from 524,289 rows (4 GiB)", "example": "1,048,575 \u00d7 4,096 = 4,294,963,200, which wraps to -4,096 (8 GiB)", "tensor_bytes": 4294975488, "fix": "8c3ec506e977ad36", "no_fix": null, "pull_requests": [{"number": 1, "url": "http://127.0.0.1:39245/maintainer/watched/pull/1"}]}, {"status": "open", "reason": null, "first_seen": 1798550945, "fingerprint": "4bda68ec7bd6b84e", "rule": "triton-offset-overflow", "confidence": "high", "path": "refused.py", "line": 10, "end_line": 10, "url": "http://127.0.0.1:39245/maintainer/watched/blob/41ff633985c8e18cbdb26de7c9de6c5e9c9a0d4e/refused.py#L10", "function": "refused_kernel", "expression": "row * row_stride", "condition": "(batch_size * seq_len - 1) * hidden_size >= 2**31", "fails": "from 524,289 rows (4 GiB)", "example": "1,048,575 \u00d7 4,096 = 4,294,963,200, which wraps to -4,096 (8 GiB)", "tensor_bytes": 4294975488, "fix": "8864ad349eb6a87b", "no_fix": null, "pull_requests": [{"number": 2, "url": "http://127.0.0.1:39245/maintainer/watched/pull/2"}]}], "gone": [], "fixes": {"8c3ec506e977ad36": {"title": "Fix 32-bit offset overflow in open_kernel", "description": "<!-- int64bot:v1 fingerprints=db69954173495e6a -->\n> A bot, int64bot, wrote this change and its description. To refuse it, close the pull request: the bot will not propose these fixes again.\n\nThis kernel computes an offset in 32 bits. On a large tensor the offset wraps, which gives an illegal memory access or a wrong result. This change does the multiplication in 64 bits.\n\n### `open_kernel` fails from 524,289 rows\n\n`row * row_stride` at [`open.py:10`](http://127.0.0.1:39245/maintainer/watched/blob/41ff633985c8e18cbdb26de7c9de6c5e9c9a0d4e/open.py#L10) overflows when `(batch_size * seq_len - 1) * hidden_size >= 2**31`, in the names of [the launch at line 18](http://127.0.0.1:39245/maintainer/watched/blob/41ff633985c8e18cbdb26de7c9de6c5e9c9a0d4e/open.py#L18).\n\n- **Example:** 1,048,575 \u00d7 4,096 = 4,294,963,200, which wraps to \\-4,096, in a tensor of 8 GiB.\n- **First failure:** `batch_size * seq_len` = 524,289 rows, in a tensor of 4 GiB. From 1,048,577 the offset passes 2^32.\n- **Sizes:** `batch_size` = 4, `seq_len` = 262,144, `hidden_size` = 4,096 (from the bot''s table of plausible sizes); 2 bytes an element (a guess).\n- **Fix:** `row = tl.program_id(0).to(tl.int64)`\n\n### Precedents\n\n- [PR 804](https://redirect.github.com/linkedin/Liger-Kernel/pull/804) ([`b27b4c5f`](https://github.com/linkedin/Liger-Kernel/commit/b27b4c5f2c312f3e006c39bc3e62c6627c18d8a4)), merged in linkedin/Liger-Kernel: Cast the program id of RMSNorm and RoPE, where row offsets caused an illegal memory access.\n- [PR 251](https://redirect.github.com/linkedin/Liger-Kernel/pull/251) ([`58fd2bc8`](https://github.com/linkedin/Liger-Kernel/commit/58fd2bc85073fdb010164426c9b159cd8a0e9542)), merged in linkedin/Liger-Kernel: Cast the program id of the SwiGLU and GeGLU kernels.\n\n### What was checked\n\n- Each patched file parses.\n- Apart from casts, its syntax tree is unchanged.\n- Analysed again, the fixed products are 64-bit up to their use, and no new finding appears.\n- No widened value reaches a use that needs 32 bits, or a per-element division, in any compile-time branch.\n- **Not checked:** the code was not compiled and not run on a GPU, the project''s tests were not run, and the cost of the change in time or registers was not measured. The figures are computed from the source at `41ff6339`.\n\n<sub>To keep a line as it is, put `int64bot: ignore` in a comment on it. To leave out a folder or give your own sizes, use `.github/int64bot.toml`.</sub>\n", "patch": "--- a/open.py\n+++ b/open.py\n@@ -5,7 +5,7 @@\n \n @triton.jit\n def open_kernel(x_ptr, row_stride, n_cols, BLOCK: tl.constexpr):\n-    row = tl.program_id(0)\n+    row = tl.program_id(0).to(tl.int64)\n     cols = tl.arange(0, BLOCK)\n     pointers = x_ptr + row * row_stride + cols\n     tl.store(pointers, tl.load(pointers, mask=cols < n_cols) * 2, mask=cols < n_cols)\n"}, "8864ad349eb6a87b": {"title": "Fix 32-bit offset overflow in refused_kernel", "description": "<!-- int64bot:v1 fingerprints=4bda68ec7bd6b84e -->\n> A bot, int64bot, wrote this change and its description. To refuse it, close the pull request: the bot will not propose these fixes again.\n\nThis kernel computes an offset in 32 bits. On a large tensor the offset wraps, which gives an illegal memory access or a wrong result. This change does the multiplication in 64 bits.\n\n### `refused_kernel` fails from 524,289 rows\n\n`row * row_stride` at [`refused.py:10`](http://127.0.0.1:39245/maintainer/watched/blob/41ff633985c8e18cbdb26de7c9de6c5e9c9a0d4e/refused.py#L10) overflows when `(batch_size * seq_len - 1) * hidden_size >= 2**31`, in the names of [the launch at line 18](http://127.0.0.1:39245/maintainer/watched/blob/41ff633985c8e18cbdb26de7c9de6c5e9c9a0d4e/refused.py#L18).\n\n- **Example:** 1,048,575 \u00d7 4,096 = 4,294,963,200, which wraps to \\-4,096, in a tensor of 8 GiB.\n- **First failure:** `batch_size * seq_len` = 524,289 rows, in a tensor of 4 GiB. From 1,048,577 the offset passes 2^32.\n- **Sizes:** `batch_size` = 4, `seq_len` = 262,144, `hidden_size` = 4,096 (from the bot''s table of plausible sizes); 2 bytes an element (a guess).\n- **Fix:** `row = tl.program_id(0).to(tl.int64)`\n\n### Precedents\n\n- [PR 804](https://redirect.github.com/linkedin/Liger-Kernel/pull/804) ([`b27b4c5f`](https://github.com/linkedin/Liger-Kernel/commit/b27b4c5f2c312f3e006c39bc3e62c6627c18d8a4)), merged in linkedin/Liger-Kernel: Cast the program id of RMSNorm and RoPE, where row offsets caused an illegal memory access.\n- [PR 251](https://redirect.github.com/linkedin/Liger-Kernel/pull/251) ([`58fd2bc8`](https://github.com/linkedin/Liger-Kernel/commit/58fd2bc85073fdb010164426c9b159cd8a0e9542)), merged in linkedin/Liger-Kernel: Cast the program id of the SwiGLU and GeGLU kernels.\n\n### What was checked\n\n- Each patched file parses.\n- Apart from casts, its syntax tree is unchanged.\n- Analysed again, the fixed products are 64-bit up to their use, and no new finding appears.\n- No widened value reaches a use that needs 32 bits, or a per-element division, in any compile-time branch.\n- **Not checked:** the code was not compiled and not run on a GPU, the project''s tests were not run, and the cost of the change in time or registers was not measured. The figures are computed from the source at `41ff6339`.\n\n<sub>To keep a line as it is, put `int64bot: ignore` in a comment on it. To leave out a folder or give your own sizes, use `.github/int64bot.toml`.</sub>\n", "patch": "--- a/refused.py\n+++ b/refused.py\n@@ -5,7 +5,7 @@\n \n @triton.jit\n def refused_kernel(x_ptr, row_stride, n_cols, BLOCK: tl.constexpr):\n-    row = tl.program_id(0)\n+    row = tl.program_id(0).to(tl.int64)\n     cols = tl.arange(0, BLOCK)\n     pointers = x_ptr + row * row_stride + cols\n     tl.store(pointers, tl.load(pointers, mask=cols < n_cols) * 2, mask=cols < n_cols)\n"}}, "skipped": [], "policy": null, "offer": {"kind": "pull request", "url": "http://127.0.0.1:39245/maintainer/watched/pull/1", "note": null}, "notes": []}');
CREATE TABLE workers (name TEXT PRIMARY KEY, lease_ends_ms BIGINT NOT NULL);
INSERT INTO "workers" VALUES('vm-2dd4691f',1798550997273);
CREATE TABLE workflow_events (
    workflow_uuid TEXT NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid) 
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_events_history (
    workflow_uuid TEXT NOT NULL,
    function_id INTEGER NOT NULL,
    key TEXT NOT NULL,
    value TEXT NOT NULL, "serialization" TEXT DEFAULT NULL,
    PRIMARY KEY (workflow_uuid, function_id, key),
    FOREIGN KEY (workflow_uuid) REFERENCES workflow_status(workflow_uuid)
        ON UPDATE CASCADE ON DELETE CASCADE
);
CREATE TABLE workflow_input (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    inputs TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_input" VALUES('f93975a1-d034-4c67-964b-a65b97433adf','{"namedArgs":{},"positionalArgs":[{"kind":"sweep","installation":0,"repository":0,"number":0,"command":"","author":"","comment":0,"thread":0,"rerun":false,"delivery":"start","failures":0,"postponed":false,"routine":false,"watch_list":"","address":"","version":1}]}',1798550867000);
INSERT INTO "workflow_input" VALUES('1c927d24-1c46-4831-9ddb-4dc895dda8a8','{"namedArgs":{},"positionalArgs":[{"kind":"sync","installation":1,"repository":0,"number":0,"command":"","author":"","comment":0,"thread":0,"rerun":false,"delivery":"start","failures":0,"postponed":false,"routine":true,"watch_list":"","address":"","version":1}]}',1798550869000);
INSERT INTO "workflow_input" VALUES('ff747874-a7d7-4a61-8ca2-95c9c566b3a1','{"namedArgs":{},"positionalArgs":[{"kind":"scan","installation":1,"repository":1,"number":0,"command":"","author":"","comment":0,"thread":0,"rerun":false,"delivery":"start","failures":0,"postponed":false,"routine":false,"watch_list":"","address":"","version":1}]}',1798550870000);
INSERT INTO "workflow_input" VALUES('9a724d8f-3286-4540-952a-e33fab53e11e','{"namedArgs":{},"positionalArgs":[{"kind":"sync","installation":1,"repository":0,"number":0,"command":"","author":"","comment":0,"thread":0,"rerun":false,"delivery":"45b73c7d-20b7-4a4d-878f-9d2fc2659526","failures":0,"postponed":false,"routine":false,"watch_list":"","address":"","version":1}]}',1798550870000);
INSERT INTO "workflow_input" VALUES('c4899789-fe5b-427f-a58f-3c2c39b04c3d','{"namedArgs":{},"positionalArgs":[{"kind":"scan","installation":1,"repository":1,"number":0,"command":"","author":"","comment":0,"thread":0,"rerun":false,"delivery":"45b73c7d-20b7-4a4d-878f-9d2fc2659526","failures":0,"postponed":false,"routine":false,"watch_list":"","address":"","version":1}]}',1798550871000);
INSERT INTO "workflow_input" VALUES('e14ad8ad-8bca-44ec-8266-0c40e014536c','{"namedArgs":{},"positionalArgs":[{"kind":"scan","installation":1,"repository":1,"number":0,"command":"","author":"","comment":0,"thread":0,"rerun":false,"delivery":"ccb4c954-5c3d-4f38-a77e-3c43a7420ed0","failures":0,"postponed":false,"routine":false,"watch_list":"","address":"","version":1}]}',1798550895000);
INSERT INTO "workflow_input" VALUES('75834be8-423b-4b0d-baa2-750cf7e5789d','{"namedArgs":{},"positionalArgs":[{"kind":"scan","installation":1,"repository":1,"number":0,"command":"","author":"","comment":0,"thread":0,"rerun":false,"delivery":"40d34c70-cb17-415a-8bfe-a4814709c68d","failures":0,"postponed":false,"routine":false,"watch_list":"","address":"","version":1}]}',1798550905000);
INSERT INTO "workflow_input" VALUES('6093334e-d221-4b81-b691-e9f3aaaa9f58','{"namedArgs":{},"positionalArgs":[{"kind":"scan","installation":1,"repository":1,"number":0,"command":"","author":"","comment":0,"thread":0,"rerun":false,"delivery":"b911c84b-94fc-4938-b08f-eb40e10fb48f","failures":0,"postponed":false,"routine":false,"watch_list":"","address":"","version":1}]}',1798550912000);
INSERT INTO "workflow_input" VALUES('63ca9b0b-999f-4422-bd61-a0e2c8cbf3e0','{"namedArgs":{},"positionalArgs":[{"kind":"scan","installation":1,"repository":1,"number":0,"command":"","author":"","comment":0,"thread":0,"rerun":false,"delivery":"226cdb73-25f9-4e43-af63-c5a62dc334a0","failures":0,"postponed":false,"routine":false,"watch_list":"","address":"","version":1}]}',1798550921000);
INSERT INTO "workflow_input" VALUES('15a90532-cf09-41b3-b101-1b1e4a68c4c3','{"namedArgs":{},"positionalArgs":[{"kind":"scan","installation":1,"repository":1,"number":0,"command":"","author":"","comment":0,"thread":0,"rerun":false,"delivery":"91fa2a2d-f0c8-46a4-9816-539347ea0cf7","failures":0,"postponed":false,"routine":false,"watch_list":"","address":"","version":1}]}',1798550928000);
INSERT INTO "workflow_input" VALUES('f180ae7f-52b2-4f1d-9890-e35bb9e0bfa1','{"namedArgs":{},"positionalArgs":[{"kind":"review","installation":1,"repository":1,"number":8,"command":"","author":"","comment":0,"thread":0,"rerun":false,"delivery":"8b9db8df-c063-42df-a32e-f37c5e451e3d","failures":0,"postponed":false,"routine":false,"watch_list":"","address":"","version":1}]}',1798550934000);
INSERT INTO "workflow_input" VALUES('fb8cfdb2-1e40-4da7-bf8e-975e3a11dd21','{"namedArgs":{},"positionalArgs":[{"kind":"command","installation":1,"repository":1,"number":8,"command":"ignore","author":"maintainer","comment":10,"thread":0,"rerun":false,"delivery":"5633c709-3be2-4375-9761-9319db365639","failures":0,"postponed":false,"routine":false,"watch_list":"","address":"","version":1}]}',1798550935000);
INSERT INTO "workflow_input" VALUES('8010ad64-0300-4cb9-b64a-17291873b814','{"namedArgs":{},"positionalArgs":[{"kind":"scan","installation":1,"repository":1,"number":0,"command":"","author":"","comment":0,"thread":0,"rerun":false,"delivery":"6a78bf16-9ae9-41ce-a1cb-9d26ae8f6efa","failures":0,"postponed":false,"routine":false,"watch_list":"","address":"","version":1}]}',1798550937000);
CREATE TABLE workflow_output (
    workflow_uuid TEXT NOT NULL PRIMARY KEY,
    output TEXT,
    error TEXT,
    retention_timestamp INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000)
);
INSERT INTO "workflow_output" VALUES('f93975a1-d034-4c67-964b-a65b97433adf','null',NULL,1798550869000);
INSERT INTO "workflow_output" VALUES('1c927d24-1c46-4831-9ddb-4dc895dda8a8','null',NULL,1798550870000);
INSERT INTO "workflow_output" VALUES('9a724d8f-3286-4540-952a-e33fab53e11e','null',NULL,1798550871000);
INSERT INTO "workflow_output" VALUES('ff747874-a7d7-4a61-8ca2-95c9c566b3a1','null',NULL,1798550884000);
INSERT INTO "workflow_output" VALUES('c4899789-fe5b-427f-a58f-3c2c39b04c3d','null',NULL,1798550895000);
INSERT INTO "workflow_output" VALUES('e14ad8ad-8bca-44ec-8266-0c40e014536c','null',NULL,1798550905000);
INSERT INTO "workflow_output" VALUES('75834be8-423b-4b0d-baa2-750cf7e5789d','null',NULL,1798550912000);
INSERT INTO "workflow_output" VALUES('6093334e-d221-4b81-b691-e9f3aaaa9f58','null',NULL,1798550921000);
INSERT INTO "workflow_output" VALUES('63ca9b0b-999f-4422-bd61-a0e2c8cbf3e0','null',NULL,1798550928000);
INSERT INTO "workflow_output" VALUES('15a90532-cf09-41b3-b101-1b1e4a68c4c3','null',NULL,1798550934000);
INSERT INTO "workflow_output" VALUES('f180ae7f-52b2-4f1d-9890-e35bb9e0bfa1','null',NULL,1798550935000);
INSERT INTO "workflow_output" VALUES('fb8cfdb2-1e40-4da7-bf8e-975e3a11dd21','null',NULL,1798550936000);
INSERT INTO "workflow_output" VALUES('8010ad64-0300-4cb9-b64a-17291873b814','null',NULL,1798550942000);
CREATE TABLE workflow_schedules (
    schedule_id TEXT PRIMARY KEY,
    schedule_name TEXT NOT NULL UNIQUE,
    workflow_name TEXT NOT NULL,
    workflow_class_name TEXT,
    schedule TEXT NOT NULL,
    status TEXT NOT NULL DEFAULT 'ACTIVE',
    context TEXT NOT NULL
, "last_fired_at" TEXT DEFAULT NULL, "automatic_backfill" BOOLEAN NOT NULL DEFAULT FALSE, "cron_timezone" TEXT DEFAULT NULL, "queue_name" TEXT DEFAULT NULL, "application_name" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL, "queue_partition_key" TEXT DEFAULT NULL);
CREATE TABLE workflow_status (
    workflow_uuid TEXT PRIMARY KEY,
    status TEXT,
    name TEXT,
    authenticated_user TEXT,
    assumed_role TEXT,
    authenticated_roles TEXT,
    request TEXT,
    output TEXT,
    error TEXT,
    executor_id TEXT,
    created_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    updated_at INTEGER NOT NULL DEFAULT (strftime('%s','now') * 1000),
    application_version TEXT,
    application_id TEXT,
    class_name TEXT DEFAULT NULL,
    config_name TEXT DEFAULT NULL,
    recovery_attempts INTEGER DEFAULT 0,
    queue_name TEXT,
    workflow_timeout_ms INTEGER,
    workflow_deadline_epoch_ms INTEGER,
    inputs TEXT,
    started_at_epoch_ms INTEGER,
    deduplication_id TEXT,
    priority INTEGER NOT NULL DEFAULT 0
, queue_partition_key TEXT, forked_from TEXT, "owner_xid" TEXT DEFAULT NULL, "parent_workflow_id" TEXT DEFAULT NULL, "serialization" TEXT DEFAULT NULL, "delay_until_epoch_ms" BIGINT DEFAULT NULL, "was_forked_from" BOOLEAN NOT NULL DEFAULT FALSE, "rate_limited" BOOLEAN NOT NULL DEFAULT FALSE, "completed_at" BIGINT, "attributes" TEXT, "schedule_name" TEXT, "debounce_deadline_epoch_ms" BIGINT DEFAULT NULL, "is_debounced" BOOLEAN NOT NULL DEFAULT FALSE, "application_name" TEXT DEFAULT NULL, "creator_xid" TEXT DEFAULT NULL, "suspend_key" TEXT DEFAULT NULL, "archive_pending" BOOLEAN DEFAULT NULL, "result_waiter_ids" TEXT DEFAULT NULL, "object_name" TEXT DEFAULT NULL, "object_id" TEXT DEFAULT NULL);
INSERT INTO "workflow_status" VALUES('f93975a1-d034-4c67-964b-a65b97433adf','SUCCESS','job',NULL,NULL,NULL,NULL,NULL,NULL,'vm-2dd4691f',1798550867000,1798550869000,'v1',NULL,NULL,NULL,1,'jobs',NULL,NULL,NULL,1798550868000,NULL,1,'installation:0',NULL,NULL,NULL,'portable_json',NULL,0,0,1798550869000,'null',NULL,NULL,0,'int64bot','578398e7-37d5-42c3-a681-eb1a805d6f14',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('1c927d24-1c46-4831-9ddb-4dc895dda8a8','SUCCESS','job',NULL,NULL,NULL,NULL,NULL,NULL,'vm-2dd4691f',1798550869000,1798550870000,'v1',NULL,NULL,NULL,1,'jobs',NULL,NULL,NULL,1798550869000,NULL,1,'installation:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798550870000,'null',NULL,NULL,0,'int64bot','1f254df7-5c91-4240-b133-90fa13f2e7e9',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('ff747874-a7d7-4a61-8ca2-95c9c566b3a1','SUCCESS','job',NULL,NULL,NULL,NULL,NULL,NULL,'vm-2dd4691f',1798550870000,1798550884000,'v1',NULL,NULL,NULL,1,'jobs',NULL,NULL,NULL,1798550870000,NULL,1,'repository:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798550884000,'null',NULL,NULL,0,'int64bot','c3c9eb2b-f246-4f10-924b-00d7ad186807',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('9a724d8f-3286-4540-952a-e33fab53e11e','SUCCESS','job',NULL,NULL,NULL,NULL,NULL,NULL,'vm-2dd4691f',1798550870000,1798550871000,'v1',NULL,NULL,NULL,1,'jobs',NULL,NULL,NULL,1798550871000,NULL,1,'installation:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798550871000,'null',NULL,NULL,0,'int64bot','89ba631d-cb7c-4098-81a8-7a29c44c7c62',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('c4899789-fe5b-427f-a58f-3c2c39b04c3d','SUCCESS','job',NULL,NULL,NULL,NULL,NULL,NULL,'vm-2dd4691f',1798550871000,1798550895000,'v1',NULL,NULL,NULL,1,'jobs',NULL,NULL,NULL,1798550884000,NULL,1,'repository:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798550895000,'null',NULL,NULL,0,'int64bot','7ebd6148-0f4a-4020-8c56-ee4c91428704',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('e14ad8ad-8bca-44ec-8266-0c40e014536c','SUCCESS','job',NULL,NULL,NULL,NULL,NULL,NULL,'vm-2dd4691f',1798550895000,1798550905000,'v1',NULL,NULL,NULL,1,'jobs',NULL,NULL,NULL,1798550895000,NULL,1,'repository:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798550905000,'null',NULL,NULL,0,'int64bot','f7f7e377-6ed9-4013-9d54-179cbd57d676',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('75834be8-423b-4b0d-baa2-750cf7e5789d','SUCCESS','job',NULL,NULL,NULL,NULL,NULL,NULL,'vm-2dd4691f',1798550905000,1798550912000,'v1',NULL,NULL,NULL,1,'jobs',NULL,NULL,NULL,1798550905000,NULL,1,'repository:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798550912000,'null',NULL,NULL,0,'int64bot','7dc782b9-fbfa-49bf-ac62-593e37892ae3',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('6093334e-d221-4b81-b691-e9f3aaaa9f58','SUCCESS','job',NULL,NULL,NULL,NULL,NULL,NULL,'vm-2dd4691f',1798550912000,1798550921000,'v1',NULL,NULL,NULL,1,'jobs',NULL,NULL,NULL,1798550912000,NULL,1,'repository:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798550921000,'null',NULL,NULL,0,'int64bot','6898d4ca-a621-482d-9cb2-6453062f8fea',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('63ca9b0b-999f-4422-bd61-a0e2c8cbf3e0','SUCCESS','job',NULL,NULL,NULL,NULL,NULL,NULL,'vm-2dd4691f',1798550921000,1798550928000,'v1',NULL,NULL,NULL,1,'jobs',NULL,NULL,NULL,1798550921000,NULL,1,'repository:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798550928000,'null',NULL,NULL,0,'int64bot','2a03d21c-8dbe-4abe-a86a-3841a4fccb21',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('15a90532-cf09-41b3-b101-1b1e4a68c4c3','SUCCESS','job',NULL,NULL,NULL,NULL,NULL,NULL,'vm-2dd4691f',1798550928000,1798550934000,'v1',NULL,NULL,NULL,1,'jobs',NULL,NULL,NULL,1798550928000,NULL,1,'repository:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798550934000,'null',NULL,NULL,0,'int64bot','57b83a21-7130-45ff-b2ca-84f81969978c',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('f180ae7f-52b2-4f1d-9890-e35bb9e0bfa1','SUCCESS','job',NULL,NULL,NULL,NULL,NULL,NULL,'vm-2dd4691f',1798550934000,1798550935000,'v1',NULL,NULL,NULL,1,'jobs',NULL,NULL,NULL,1798550934000,NULL,2,'repository:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798550935000,'null',NULL,NULL,0,'int64bot','92952408-212f-4501-9559-adb782a20e1f',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('fb8cfdb2-1e40-4da7-bf8e-975e3a11dd21','SUCCESS','job',NULL,NULL,NULL,NULL,NULL,NULL,'vm-2dd4691f',1798550935000,1798550936000,'v1',NULL,NULL,NULL,1,'jobs',NULL,NULL,NULL,1798550936000,NULL,2,'repository:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798550936000,'null',NULL,NULL,0,'int64bot','388d0e59-ed4f-496f-b019-6493555754e9',NULL,NULL,NULL,NULL,NULL);
INSERT INTO "workflow_status" VALUES('8010ad64-0300-4cb9-b64a-17291873b814','SUCCESS','job',NULL,NULL,NULL,NULL,NULL,NULL,'vm-2dd4691f',1798550937000,1798550942000,'v1',NULL,NULL,NULL,1,'jobs',NULL,NULL,NULL,1798550937000,NULL,1,'repository:1',NULL,NULL,NULL,'portable_json',NULL,0,0,1798550942000,'null',NULL,NULL,0,'int64bot','788568b8-ba90-4743-aa5a-cfbbead1b2f9',NULL,NULL,NULL,NULL,NULL);
CREATE TABLE writes (installation BIGINT NOT NULL, at_ms BIGINT NOT NULL, visible BOOLEAN NOT NULL);
INSERT INTO "writes" VALUES(1,1798550875124,0);
INSERT INTO "writes" VALUES(1,1798550875191,0);
INSERT INTO "writes" VALUES(1,1798550875443,1);
INSERT INTO "writes" VALUES(1,1798550875929,0);
INSERT INTO "writes" VALUES(1,1798550875962,0);
INSERT INTO "writes" VALUES(1,1798550876221,1);
INSERT INTO "writes" VALUES(1,1798550876863,0);
INSERT INTO "writes" VALUES(1,1798550876927,0);
INSERT INTO "writes" VALUES(1,1798550877240,1);
INSERT INTO "writes" VALUES(1,1798550878064,0);
INSERT INTO "writes" VALUES(1,1798550878117,0);
INSERT INTO "writes" VALUES(1,1798550878350,1);
INSERT INTO "writes" VALUES(1,1798550879325,0);
INSERT INTO "writes" VALUES(1,1798550879378,0);
INSERT INTO "writes" VALUES(1,1798550879608,1);
INSERT INTO "writes" VALUES(1,1798550880934,0);
INSERT INTO "writes" VALUES(1,1798550880991,0);
INSERT INTO "writes" VALUES(1,1798550881267,1);
INSERT INTO "writes" VALUES(1,1798550882679,0);
INSERT INTO "writes" VALUES(1,1798550882748,0);
INSERT INTO "writes" VALUES(1,1798550883055,1);
INSERT INTO "writes" VALUES(1,1798550914751,1);
INSERT INTO "writes" VALUES(1,1798550915909,1);
INSERT INTO "writes" VALUES(1,1798550917139,1);
INSERT INTO "writes" VALUES(1,1798550918212,1);
INSERT INTO "writes" VALUES(1,1798550923136,1);
INSERT INTO "writes" VALUES(1,1798550924048,1);
INSERT INTO "writes" VALUES(1,1798550925063,1);
INSERT INTO "writes" VALUES(1,1798550929895,1);
INSERT INTO "writes" VALUES(1,1798550930725,1);
INSERT INTO "writes" VALUES(1,1798550931664,1);
INSERT INTO "writes" VALUES(1,1798550935402,1);
INSERT INTO "writes" VALUES(1,1798550935681,1);
INSERT INTO "writes" VALUES(1,1798550936891,1);
INSERT INTO "writes" VALUES(1,1798550936919,1);
INSERT INTO "writes" VALUES(1,1798550938745,1);
INSERT INTO "writes" VALUES(1,1798550939485,1);
INSERT INTO "writes" VALUES(1,1798550940281,1);
INSERT INTO "writes" VALUES(-1,1798550946290,0);
INSERT INTO "writes" VALUES(-1,1798550946333,0);
INSERT INTO "writes" VALUES(-1,1798550946521,1);
INSERT INTO "writes" VALUES(-1,1798550946885,0);
INSERT INTO "writes" VALUES(-1,1798550946913,0);
INSERT INTO "writes" VALUES(-1,1798550947118,1);
CREATE INDEX deliveries_by_age ON deliveries (received_at);
CREATE INDEX writes_by_age ON writes (installation, at_ms);
CREATE INDEX workflow_status_created_at_index ON workflow_status (created_at);
CREATE INDEX idx_workflow_topic ON notifications (destination_uuid, topic);
CREATE INDEX "idx_workflow_status_delayed" ON "workflow_status" ("delay_until_epoch_ms") WHERE status = 'DELAYED';
CREATE INDEX "idx_workflow_status_forked_from" ON "workflow_status" ("forked_from") WHERE "forked_from" IS NOT NULL;
CREATE INDEX "idx_workflow_status_parent_workflow_id" ON "workflow_status" ("parent_workflow_id") WHERE "parent_workflow_id" IS NOT NULL;
CREATE UNIQUE INDEX "uq_workflow_status_dedup_id" ON "workflow_status" ("queue_name", "deduplication_id") WHERE "deduplication_id" IS NOT NULL;
CREATE INDEX "idx_workflow_status_pending" ON "workflow_status" ("created_at") WHERE "status" = 'PENDING';
CREATE INDEX "idx_workflow_status_failed" ON "workflow_status" ("status", "created_at") WHERE "status" IN ('ERROR', 'CANCELLED', 'MAX_RECOVERY_ATTEMPTS_EXCEEDED');
CREATE INDEX "idx_workflow_status_rate_limited" ON "workflow_status" ("queue_name", "started_at_epoch_ms") WHERE "rate_limited" = TRUE;
CREATE INDEX "idx_workflow_status_completed_at" ON "workflow_status" ("completed_at") WHERE "completed_at" IS NOT NULL;
CREATE INDEX "idx_workflow_status_started_at" ON "workflow_status" ("started_at_epoch_ms") WHERE "started_at_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_workflow_status_schedule_name" ON "workflow_status" ("schedule_name") WHERE "schedule_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_owner_version"
    ON application_versions ("application_name", "version_name")
    WHERE "application_name" IS NOT NULL;
CREATE UNIQUE INDEX "uq_application_versions_unclaimed_version"
    ON application_versions ("version_name")
    WHERE "application_name" IS NULL;
CREATE INDEX idx_workflow_input_retention
    ON workflow_input (retention_timestamp);
CREATE INDEX idx_workflow_output_retention
    ON workflow_output (retention_timestamp);
CREATE INDEX idx_operation_outputs_retention
    ON operation_outputs (retention_timestamp);
CREATE INDEX "idx_workflow_status_in_flight_v2" ON "workflow_status" ("queue_name", "status", "priority", "created_at", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING');
CREATE INDEX "idx_workflow_status_partition_dequeue_v3" ON "workflow_status" ("queue_name", "status", "queue_partition_key", "priority", "created_at", "workflow_uuid", "application_name") WHERE "status" IN ('ENQUEUED', 'PENDING') AND "queue_partition_key" IS NOT NULL;
CREATE INDEX "idx_operation_outputs_completed_at_function_name_v2" ON "operation_outputs" ("completed_at_epoch_ms", "function_name", "application_name");
CREATE INDEX "idx_application_versions_timestamp" ON "application_versions" ("version_timestamp" DESC);
CREATE INDEX "idx_application_versions_owner_timestamp" ON "application_versions" ("application_name", "version_timestamp" DESC);
CREATE INDEX "idx_workflow_status_suspended" ON "workflow_status" ("delay_until_epoch_ms") WHERE "status" = 'SUSPENDED';
CREATE INDEX "idx_workflow_status_deadline_v2" ON "workflow_status" ("workflow_deadline_epoch_ms") WHERE "status" IN ('ENQUEUED', 'PENDING', 'DELAYED', 'SUSPENDED') AND "workflow_deadline_epoch_ms" IS NOT NULL;
CREATE INDEX "idx_external_objects_store_created_at" ON "external_objects" ("store_id", "created_at");
CREATE INDEX "idx_workflow_status_archive_pending" ON "workflow_status" ("application_name", "completed_at", "workflow_uuid") WHERE "archive_pending" IS TRUE;
CREATE INDEX "idx_workflow_status_object" ON "workflow_status" ("object_name", "created_at", "application_name") WHERE "object_name" IS NOT NULL;
CREATE INDEX "idx_workflow_status_object_id" ON "workflow_status" ("object_id", "created_at", "application_name") WHERE "object_id" IS NOT NULL;
COMMIT;
