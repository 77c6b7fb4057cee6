-- Times are microseconds since 1970. Columns marked JSON hold one document.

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
CREATE INDEX tasks_by_agent ON tasks (agent);
CREATE INDEX tasks_by_context ON tasks (context_id);
CREATE INDEX tasks_by_state ON tasks (state);
CREATE INDEX tasks_by_project ON tasks (project) WHERE project IS NOT NULL;

-- Apart from tasks, so that a list never pages through briefs.
CREATE TABLE launches (
    task INTEGER PRIMARY KEY REFERENCES tasks ON DELETE CASCADE,
    launch TEXT NOT NULL -- JSON
) STRICT;

CREATE TABLE runs (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    started_at INTEGER NOT NULL,
    supervisor_pid INTEGER,
    settled TEXT, -- JSON
    recipe TEXT NOT NULL, -- JSON
    tail TEXT,
    ending TEXT -- JSON; cleared by the settlement, which stores all that it held
) STRICT;
CREATE INDEX runs_by_task ON runs (task);
CREATE UNIQUE INDEX one_live_run_for_a_task ON runs (task) WHERE settled IS NULL;

CREATE TABLE artifacts (
    key INTEGER PRIMARY KEY,
    task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE,
    id TEXT NOT NULL,
    name TEXT,
    description TEXT,
    metadata TEXT, -- JSON
    UNIQUE (task, id)
) STRICT;

CREATE TABLE parts (
    key INTEGER PRIMARY KEY AUTOINCREMENT,
    artifact INTEGER NOT NULL REFERENCES artifacts ON DELETE CASCADE,
    kind TEXT NOT NULL,
    media_type TEXT,
    filename TEXT,
    metadata TEXT, -- JSON
    size INTEGER NOT NULL,
    file TEXT, -- a name in bodies/, of which the first `size` bytes count
    body BLOB,
    CHECK ((file IS NULL) <> (body IS NULL))
) STRICT;
CREATE INDEX parts_by_artifact ON parts (artifact);

CREATE TABLE events (
    sequence INTEGER PRIMARY KEY AUTOINCREMENT,
    type TEXT NOT NULL,
    created_at INTEGER NOT NULL,
    task INTEGER REFERENCES tasks ON DELETE CASCADE,
    payload TEXT NOT NULL -- JSON
) STRICT;
CREATE INDEX events_by_task ON events (task);
CREATE INDEX events_by_type ON events (type);
