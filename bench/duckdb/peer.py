"""DuckDB's side of bench/run: the windowed count of JSON Lines files, as a batch query."""

import json
import sys
import time

import duckdb

QUERY = """
CREATE TABLE counts AS
SELECT auction, count(*) AS bids, time // 10000 * 10000 AS start
FROM read_ndjson(?, columns = {auction: 'BIGINT', time: 'BIGINT'})
GROUP BY ALL
"""
MASK = 2**64 - 1


def row_hash(a, b, c, d):
    """Is Hash of bench/internal/trial."""
    x = (((a * 1000003 + b) * 1000003 + c) * 1000003 + d) * 0x9E3779B97F4A7C15 & MASK
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def run(job):
    with duckdb.connect(config={"threads": job["tasks"]}) as db:
        db.execute("SET enable_progress_bar = false")
        began, cpu_began = time.perf_counter(), time.process_time()
        db.execute(QUERY, [job["files"] + "/*.jsonl"])
        seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu_began
        rows = db.execute("FROM counts").fetchall()
    total = sum(row_hash(auction, bids, start, start + 10000) for auction, bids, start in rows)
    return {
        "read": sum(bids for _, bids, _ in rows),
        "rows": len(rows),
        "sum": (total + 2**63 & MASK) - 2**63,
        "seconds": seconds,
        "cpuSeconds": cpu_seconds,
    }


for line in sys.stdin:
    print(json.dumps(run(json.loads(line))), flush=True)
