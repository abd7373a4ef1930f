-- Job format 2. Times are milliseconds on the database's clock. Amounts are exact decimals, and NULL where unknown.

-- One row. `list` describes the input, and `control` holds what the workers share: the books, the cap and the leases.
-- The books count the attempts that were sent from `books_since` on.
CREATE TABLE job (list TEXT, control TEXT NOT NULL, books_since BIGINT NOT NULL);
INSERT INTO job (control, books_since) VALUES ('{}', 0);

CREATE TABLE runs (
    id {id},
    started_at BIGINT NOT NULL,
    first_attempt BIGINT NOT NULL,
    fresh_since BIGINT NOT NULL,
    every_ms BIGINT,
    period_start BIGINT,
    period_end BIGINT,
    retried_through BIGINT NOT NULL,
    retried_tier TEXT,
    edition TEXT
);

-- The current input, row by row, and then what a crawl has found. An invalid row has a problem and no key.
CREATE TABLE list_rows (
    number {id},
    line BIGINT NOT NULL,
    key {bytes},
    url TEXT NOT NULL,
    cells TEXT,
    problem TEXT,
    has_bad_option INTEGER NOT NULL DEFAULT 0,
    depth BIGINT,
    found_on TEXT
);

-- Each set of content options that a list has been loaded with.
CREATE TABLE variants (id {id}, options TEXT NOT NULL);

-- One for each key, whether or not the current list names it (`copies` > 0). `variant` is 0 for a result that was
-- bought elsewhere, and NULL for a page that still has its format 1 key. The columns from `last_attempt` on are the sum
-- of the page's attempts. Loading a list builds one more index, of the pending pages. `own` holds the options from its
-- row. A page of a crawl has a `depth`, and its links have been read up to the attempt `followed`.
CREATE TABLE pages (
    id {id},
    key {bytes} NOT NULL UNIQUE,
    host {name} NOT NULL,
    url TEXT NOT NULL,
    variant INTEGER,
    first_row BIGINT,
    copies BIGINT NOT NULL DEFAULT 0,
    own TEXT,
    role TEXT NOT NULL DEFAULT 'record',
    own_tier TEXT,
    is_dormant INTEGER NOT NULL DEFAULT 0,
    depth BIGINT,
    site TEXT,
    followed BIGINT NOT NULL DEFAULT 0,
    lacks_field INTEGER NOT NULL DEFAULT 0,
    climbed_to TEXT,
    stage TEXT NOT NULL DEFAULT 'pending',
    worker BIGINT,
    in_flight BIGINT,
    last_attempt BIGINT,
    verdict TEXT,
    tier TEXT,
    tried_at BIGINT,
    checked_at BIGINT,
    wave BIGINT NOT NULL DEFAULT 0,
    newest BIGINT,
    newest_at BIGINT,
    rendered BIGINT,
    rendered_at BIGINT,
    is_gone INTEGER NOT NULL DEFAULT 0,
    refresh_failed INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX pages_held ON pages (id) WHERE stage IN ('claimed', 'sending');
CREATE INDEX pages_unread ON pages (depth, id) WHERE depth IS NOT NULL AND last_attempt <> followed;

-- Every link that a crawl has met, under one alias for all its spellings, in the order of `place`. One that was taken
-- leads to the page at `url`. One that waits is tried again, as found on the page `origin`, when `awaits` has news.
CREATE TABLE links (
    alias {bytes} PRIMARY KEY,
    place BIGINT NOT NULL,
    url TEXT NOT NULL,
    fate TEXT NOT NULL,
    depth BIGINT NOT NULL,
    origin BIGINT,
    awaits {bytes}
) {clustered};
CREATE INDEX links_waiting ON links (awaits, place) WHERE awaits IS NOT NULL;

-- How many more queries of each path a crawl may take.
CREATE TABLE families (name {bytes} PRIMARY KEY, room BIGINT NOT NULL) {clustered};

-- Every request, in the order of sending. It is written before it leaves, and never reused.
CREATE TABLE attempts (
    id {id},
    page BIGINT NOT NULL,
    sent_at BIGINT NOT NULL,
    run INTEGER NOT NULL,
    wave INTEGER NOT NULL,
    worker INTEGER NOT NULL,
    is_retry INTEGER NOT NULL,
    is_climb INTEGER NOT NULL DEFAULT 0,
    provider TEXT NOT NULL,
    tier TEXT,
    reserved_usd TEXT,
    reserved_credits TEXT,
    phase TEXT NOT NULL,
    verdict TEXT,
    charge_usd TEXT,
    charge_credits TEXT,
    kind TEXT,
    code TEXT,
    request_id TEXT,
    shortfall TEXT,
    timed_out INTEGER NOT NULL DEFAULT 0,
    is_gone INTEGER NOT NULL DEFAULT 0,
    is_refresh INTEGER NOT NULL DEFAULT 0,
    call_attempts INTEGER NOT NULL DEFAULT 0,
    ended_at BIGINT,
    took_ms BIGINT,
    call_ms BIGINT,
    details BIGINT,
    body BIGINT,
    body_size BIGINT
);
CREATE INDEX attempts_of_page ON attempts (page, id);

-- What escalation has learnt of each host, as JSON. `edition` rises with each write, so that a worker finds the others'.
CREATE TABLE hosts (name {name} PRIMARY KEY, edition BIGINT NOT NULL, lesson TEXT NOT NULL);

-- What many attempts have in common, such as the status, the media type or an error's message, as JSON under its hash.
CREATE TABLE details (id {id}, json TEXT NOT NULL);

-- Bytes, compressed with zstd. `hash` ends with the first half of their BLAKE3, which is also their checksum. Before
-- that stands a number that 4,096 neighbouring pages share. The id is that of the attempt that first brought them. An
-- attempt whose body is not here was pruned.
CREATE TABLE bodies (id {id}, hash {bytes} NOT NULL UNIQUE, compressed {bytes} NOT NULL);
{bodies_are_compressed}

-- The bodies that are kept for each page, with the newest attempt that brought each. Only pruning uses it.
CREATE TABLE kept (page BIGINT NOT NULL, body BIGINT NOT NULL, attempt BIGINT NOT NULL, PRIMARY KEY (page, body)) {clustered};
