-- Times are microseconds since 1970. Columns marked JSON hold one document.
-- A `file` column names a file in bodies/ that stands in for a large value of the column after it.

CREATE TABLE tasks (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    id TEXT NOT NULL,
    agent TEXT NOT NULL,
    context_id TEXT,
    state TEXT NOT NULL,
    project TEXT,
    created_at INTEGER NOT NULL,
    updated_at INTEGER NOT NULL,
    title TEXT,
    details TEXT NOT NULL, -- JSON
    summary TEXT,
    UNIQUE (id, agent)
) STRICT;
CREATE INDEX tasks_by_age ON tasks (created_at);
CREATE INDEX tasks_by_agent ON tasks (agent, created_at);
CREATE INDEX tasks_by_context ON tasks (context_id, created_at);
CREATE INDEX tasks_by_state ON tasks (state, created_at);
CREATE INDEX tasks_by_project ON tasks (project, created_at) WHERE project IS NOT NULL;

CREATE TABLE links (
    task INTEGER NOT NULL REFERENCES tasks,
    link TEXT NOT NULL,
    PRIMARY KEY (task, link)
) STRICT, WITHOUT ROWID;
CREATE INDEX links_by_link ON links (link);

CREATE TABLE remote_tasks (
    task INTEGER PRIMARY KEY REFERENCES tasks,
    behind INTEGER NOT NULL DEFAULT 0,
    standing TEXT NOT NULL DEFAULT '{}', -- JSON
    file TEXT,
    raw TEXT -- JSON
) STRICT;
CREATE INDEX remote_tasks_behind ON remote_tasks (task) WHERE behind;

-- A message has no task until the agent names one, and a bare reply never has.
CREATE TABLE messages (
    key INTEGER PRIMARY KEY,
    task INTEGER REFERENCES tasks,
    agent TEXT NOT NULL,
    id TEXT NOT NULL,
    role TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    text TEXT NOT NULL,
    file TEXT,
    raw TEXT -- JSON
) STRICT;
CREATE INDEX messages_by_task ON messages (task, id);

CREATE TABLE cards (
    url TEXT PRIMARY KEY,
    card TEXT NOT NULL -- JSON
) STRICT;

-- Apart from tasks, so that a list never pages through briefs.
CREATE TABLE launches (
    task INTEGER PRIMARY KEY REFERENCES tasks,
    launch TEXT NOT NULL -- JSON
) STRICT;

CREATE TABLE runs (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    task INTEGER NOT NULL REFERENCES tasks,
    started_at INTEGER NOT NULL, -- while it is queued, the earliest that it may
    waiter TEXT, -- while it is queued, the process that will start it
    checked INTEGER NOT NULL DEFAULT FALSE,
    supervisor_pid INTEGER,
    settled TEXT, -- JSON
    spec TEXT NOT NULL, -- JSON
    tail TEXT,
    ending TEXT -- JSON; cleared by the settlement, which stores all that it held
) STRICT;
CREATE INDEX runs_by_task ON runs (task);
CREATE UNIQUE INDEX one_live_run_for_a_task ON runs (task) WHERE settled IS NULL;
CREATE INDEX admitted_runs ON runs (id) WHERE settled IS NULL AND waiter IS NULL;
CREATE INDEX queued_runs ON runs (key) WHERE waiter IS NOT NULL;
CREATE INDEX runs_by_waiter ON runs (waiter) WHERE waiter IS NOT NULL;

CREATE TABLE dependencies (
    task INTEGER NOT NULL REFERENCES tasks,
    awaited INTEGER NOT NULL REFERENCES tasks,
    met INTEGER NOT NULL DEFAULT FALSE -- the task has run, and waits no more
) STRICT;
CREATE INDEX dependencies_by_task ON dependencies (task);
CREATE INDEX dependencies_by_awaited ON dependencies (awaited);
CREATE INDEX open_dependencies ON dependencies (task) WHERE NOT met;

CREATE TABLE artifacts (
    key INTEGER PRIMARY KEY,
    task INTEGER NOT NULL REFERENCES tasks,
    id TEXT NOT NULL,
    name TEXT,
    description TEXT,
    metadata TEXT, -- JSON
    chunks INTEGER NOT NULL, -- whether it was ever appended to
    UNIQUE (task, id)
) STRICT;

CREATE TABLE parts (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    artifact INTEGER NOT NULL REFERENCES artifacts,
    kind TEXT NOT NULL,
    media_type TEXT,
    filename TEXT,
    metadata TEXT, -- JSON
    size INTEGER NOT NULL,
    file TEXT, -- only its first `size` bytes count
    body BLOB,
    CHECK ((file IS NULL) <> (body IS NULL))
) STRICT;
CREATE INDEX parts_by_artifact ON parts (artifact);

-- A row holds `count` events of one type, a payload a line; `sequence` numbers the last of them.
CREATE TABLE events (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    count INTEGER NOT NULL,
    type TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    task INTEGER REFERENCES tasks,
    agent TEXT NOT NULL,
    context_id TEXT,
    file TEXT,
    payloads TEXT
) STRICT;
CREATE INDEX events_by_agent ON events (agent);
CREATE INDEX events_by_context ON events (context_id) WHERE context_id IS NOT NULL;
CREATE INDEX events_by_task ON events (task) WHERE task IS NOT NULL;
CREATE INDEX events_by_type ON events (type);
