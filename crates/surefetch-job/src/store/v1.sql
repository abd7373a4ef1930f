-- One row. `list` describes the input; `shared` holds the books, the spend cap and the workers' leases.
CREATE TABLE job (list TEXT, shared TEXT NOT NULL);
INSERT INTO job (shared) VALUES ('{}');

-- The current input, row by row. An invalid row has a problem and no key.
CREATE TABLE list_rows (
    number {key},
    line BIGINT NOT NULL,
    key {blob},
    url TEXT NOT NULL,
    cells TEXT,
    problem TEXT
);

-- One for each URL and set of fetch options, whether or not the current input names it (`copies` > 0).
-- Loading a list builds a third index, of the pending pages by host.
CREATE TABLE pages (
    id {serial},
    key {blob} NOT NULL UNIQUE,
    host {name} NOT NULL,
    url TEXT NOT NULL,
    first_row BIGINT,
    copies BIGINT,
    state TEXT NOT NULL DEFAULT 'pending',
    worker BIGINT,
    last_try BIGINT,
    stored_at BIGINT,
    missed BIGINT NOT NULL DEFAULT 0,
    failure TEXT
);
CREATE INDEX pages_held ON pages (id) WHERE state IN ('claimed', 'sending');

-- The page itself, compressed with zstd. One that is not `ok` is a target's error page that was paid for.
CREATE TABLE bodies (
    page {key},
    ok BIGINT NOT NULL,
    summary TEXT NOT NULL,
    content_type TEXT,
    size BIGINT NOT NULL,
    body {blob} NOT NULL
);

-- Every request, written before it leaves. Amounts are exact decimals, and NULL where unknown.
CREATE TABLE tries (
    id {key},
    page BIGINT NOT NULL,
    host TEXT NOT NULL,
    provider TEXT NOT NULL,
    is_retry BIGINT NOT NULL,
    sent_at BIGINT NOT NULL,
    reserved_usd TEXT,
    reserved_credits TEXT,
    phase TEXT NOT NULL,
    usd TEXT,
    credits TEXT,
    kind TEXT,
    code TEXT,
    timed_out BIGINT,
    took_ms BIGINT,
    request_id TEXT
);
