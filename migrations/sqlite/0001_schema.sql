-- Times are milliseconds since the Unix epoch, and money is nano-dollars.

CREATE TABLE head (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    -- The last journal row whose effects are in the tables.
    folded_through INTEGER NOT NULL DEFAULT 0,
    -- Makes every fold a real write, which is what proves readiness.
    folds INTEGER NOT NULL DEFAULT 0,
    -- A known text sealed with the secret key, so that a wrong key is noticed at start-up.
    key_check BLOB
) STRICT;

-- Providers, models, plans, the budget, the switch and the settings, as the admin API's JSON.
CREATE TABLE documents (
    kind TEXT NOT NULL,
    id TEXT NOT NULL,
    body TEXT NOT NULL,
    secret BLOB,
    revision INTEGER NOT NULL,
    PRIMARY KEY (kind, id)
) STRICT;

-- The highest id is also the configuration's version.
CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    actor TEXT NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT NOT NULL,
    body_before TEXT,
    body_after TEXT
) STRICT;
CREATE INDEX audit_by_subject ON audit (kind, subject);

CREATE TABLE users (
    id TEXT PRIMARY KEY,
    created_at INTEGER NOT NULL,
    name TEXT,
    -- The id and name in lower case. SQLite folds only ASCII.
    search TEXT NOT NULL,
    reported_plan TEXT,
    reported_at INTEGER NOT NULL DEFAULT 0,
    plan TEXT,
    plan_until INTEGER,
    period_anchor TEXT,
    blocked INTEGER NOT NULL DEFAULT 0,
    suspended_models TEXT,
    limits TEXT,
    grants TEXT
) STRICT, WITHOUT ROWID;
CREATE INDEX users_by_age ON users (created_at);

-- Erased users whose running counters must be kept until `due_at`.
CREATE TABLE erasures (
    user_id TEXT PRIMARY KEY,
    due_at INTEGER NOT NULL
) STRICT;

CREATE TABLE keys (
    id TEXT PRIMARY KEY,
    hash BLOB NOT NULL UNIQUE,
    -- A user's key has a user, an admin token has a scope, and a service key has neither.
    user_id TEXT REFERENCES users (id),
    scope TEXT,
    name TEXT NOT NULL,
    hint TEXT NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;
CREATE INDEX keys_by_user ON keys (user_id, id);

CREATE TABLE operators (
    email TEXT PRIMARY KEY,
    password_hash TEXT NOT NULL,
    role TEXT NOT NULL,
    created_at INTEGER NOT NULL
) STRICT;

-- One-time links for choosing a password. The first operator's has an empty address.
CREATE TABLE invitations (
    email TEXT PRIMARY KEY,
    role TEXT NOT NULL,
    token_hash BLOB NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;

CREATE TABLE operator_sessions (
    token_hash BLOB PRIMARY KEY,
    email TEXT NOT NULL REFERENCES operators (email) ON DELETE CASCADE,
    expires_at INTEGER NOT NULL
) STRICT;

-- One row for each batch of holds and settlements, until it is folded into the tables below.
CREATE TABLE journal (
    seq INTEGER PRIMARY KEY,
    entries BLOB NOT NULL
) STRICT;

CREATE TABLE holds (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    user_id TEXT NOT NULL,
    plan TEXT NOT NULL,
    model TEXT NOT NULL,
    usd INTEGER NOT NULL,
    record BLOB NOT NULL
) STRICT;

CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    at INTEGER NOT NULL,
    user_id TEXT NOT NULL,
    plan TEXT NOT NULL,
    model TEXT NOT NULL,
    outcome TEXT NOT NULL,
    provider_status INTEGER,
    input_tokens INTEGER NOT NULL,
    output_tokens INTEGER NOT NULL,
    usd INTEGER NOT NULL,
    estimated INTEGER NOT NULL
) STRICT;
CREATE INDEX calls_by_user ON calls (user_id);
CREATE INDEX calls_by_model ON calls (model);
CREATE INDEX unusual_calls ON calls (outcome) WHERE outcome <> 'ok';

-- The empty user id counts everyone. A running period's rows lie together, so history does not slow writes.
CREATE TABLE counters (
    period TEXT NOT NULL,
    ends_at INTEGER NOT NULL,
    user_id TEXT NOT NULL,
    requests INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    usd INTEGER NOT NULL,
    refused INTEGER NOT NULL,
    rate_level INTEGER NOT NULL,
    rate_at INTEGER NOT NULL,
    -- That of the user's last call in the period.
    plan TEXT NOT NULL,
    PRIMARY KEY (period, ends_at, user_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX counters_by_user ON counters (user_id, ends_at);

-- By day and by hour. `starts` is the local clock's reading, stored as if it were UTC.
CREATE TABLE spend (
    span TEXT NOT NULL,
    starts INTEGER NOT NULL,
    plan TEXT NOT NULL,
    model TEXT NOT NULL,
    calls INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    usd INTEGER NOT NULL,
    PRIMARY KEY (span, starts, plan, model)
) STRICT, WITHOUT ROWID;

CREATE TABLE refusals (
    minute INTEGER NOT NULL,
    user_id TEXT NOT NULL,
    code TEXT NOT NULL,
    limit_name TEXT NOT NULL,
    paid INTEGER NOT NULL,
    count INTEGER NOT NULL,
    PRIMARY KEY (minute, user_id, code, limit_name)
) STRICT, WITHOUT ROWID;
CREATE INDEX refusals_by_user ON refusals (user_id, minute);

-- Responses and their items, which the provider keeps under a key that all users share.
CREATE TABLE stored_items (
    id TEXT NOT NULL,
    user_id TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (id, user_id)
) STRICT, WITHOUT ROWID;
CREATE INDEX stored_items_by_age ON stored_items (at);

-- A price catalogue that the operator loaded in place of the bundled one.
CREATE TABLE catalogue (
    id INTEGER PRIMARY KEY CHECK (id = 1),
    date TEXT NOT NULL,
    body TEXT NOT NULL
) STRICT;

CREATE TABLE alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    at INTEGER NOT NULL,
    kind TEXT NOT NULL,
    once_key TEXT NOT NULL,
    level INTEGER NOT NULL,
    user_id TEXT,
    data TEXT NOT NULL,
    -- Whether who drove it has been added to `data`.
    is_complete INTEGER NOT NULL DEFAULT 0,
    UNIQUE (kind, once_key, level)
) STRICT;

-- The outbox.
CREATE TABLE deliveries (
    alert_id INTEGER NOT NULL REFERENCES alerts (id) ON DELETE CASCADE,
    channel TEXT NOT NULL,
    state TEXT NOT NULL,
    due_at INTEGER NOT NULL,
    attempts INTEGER NOT NULL DEFAULT 0,
    tried_at INTEGER,
    error TEXT,
    PRIMARY KEY (alert_id, channel)
) STRICT;
CREATE INDEX pending_deliveries ON deliveries (due_at) WHERE state = 'pending';
CREATE INDEX deliveries_by_channel ON deliveries (channel, tried_at);
