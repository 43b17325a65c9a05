-- The findings beside this file, with psql alone. It fails if one no longer holds.
BEGIN;
SET LOCAL client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS vector;
CREATE TEMPORARY TABLE t (id int PRIMARY KEY, vec vector(2));
CREATE INDEX ON t USING hnsw (vec vector_l2_ops);
INSERT INTO t SELECT i, ARRAY[i, 0] FROM generate_series(1, 41) i;
SET LOCAL enable_seqscan = off;
SET LOCAL enable_sort = off;
DO $$ BEGIN
    ASSERT (SELECT id FROM t WHERE id = 41 ORDER BY vec <-> '[0,0]' LIMIT 1) IS NULL, 'short-under-a-filter';
    DELETE FROM t WHERE id <= 40;
    ASSERT (SELECT id FROM t ORDER BY vec <-> '[0,0]' LIMIT 1) IS NULL, 'short-after-deletes';
    SET LOCAL hnsw.iterative_scan = strict_order;
    ASSERT (SELECT id FROM t ORDER BY vec <-> '[0,0]' LIMIT 1) = 41, 'an iterative scan finds the row';
END $$;
ROLLBACK;
