-- Tasks and runs get explicit phases, and work and artifacts come to belong to a run.

-- The name of a `TaskPhase`. `state` and `summary` hold the rest of it.
ALTER TABLE tasks ADD COLUMN phase TEXT NOT NULL DEFAULT 'remote';
UPDATE tasks SET phase = CASE
    WHEN state <> 'input-required' THEN state
    WHEN (SELECT settled ->> 'cause' FROM runs WHERE task = tasks.key ORDER BY key DESC) = 'held'
        THEN 'held'
    ELSE 'blocked' END
WHERE key IN (SELECT task FROM runs);
UPDATE tasks SET phase = 'given_up'
WHERE key IN (SELECT task FROM remote_tasks WHERE standing ->> 'given_up');
ALTER TABLE remote_tasks RENAME COLUMN standing TO sync_state;

-- For `last`: a project's tasks in the order stored, and those that have no project.
CREATE INDEX tasks_of_project ON tasks (project) WHERE project IS NOT NULL;
CREATE INDEX tasks_without_project ON tasks (created_at) WHERE project IS NULL;

-- In format 1 a reply that raced a cancel or an apply could leave a run that never settled.
UPDATE runs SET settled = json_object(
    'cause', 'cancelled',
    'reason', 'its task had already ended',
    'ended_at', strftime('%Y-%m-%dT%H:%M:%SZ', started_at / 1000000, 'unixepoch'))
WHERE settled IS NULL AND task IN (SELECT key FROM tasks WHERE state NOT IN ('submitted', 'working'));

CREATE TABLE new_runs (
    key INTEGER PRIMARY KEY,
    id TEXT NOT NULL UNIQUE,
    task INTEGER NOT NULL REFERENCES tasks,
    started_at INTEGER NOT NULL,
    -- These two repeat a part of `phase`, for the indexes.
    phase_name TEXT NOT NULL,
    waiter TEXT,
    work TEXT NOT NULL, -- JSON
    phase TEXT NOT NULL, -- JSON: a `RunPhase`
    spec TEXT NOT NULL, -- JSON
    tail TEXT,
    CHECK ((waiter IS NOT NULL) = (phase_name IN ('backing_off', 'queued')))
) STRICT;

INSERT INTO new_runs
SELECT key, id, task, started_at, name, iif(name = 'queued', waiter, NULL),
    -- A `Work` takes its own fields from the task's details, and passes over the rest.
    iif(is_last, details, '{}'),
    CASE name
        WHEN 'settled' THEN json_object(name, json_set(settled, '$.url', iif(is_last, details ->> 'url', NULL)))
        WHEN 'delivering' THEN json_object(name, json_object(
            'report', ending -> 'done', 'supervisor_pid', supervisor_pid, 'is_cancelled', json('false')))
        WHEN 'finishing' THEN json_object(name, json_object(
            'ending', json(ending), 'supervisor_pid', supervisor_pid,
            'is_cancelled', json(iif(ending = '"cancelled"', 'true', 'false'))))
        WHEN 'queued' THEN json_object(name, json_object('waiter', waiter))
        WHEN 'running' THEN json_object(name, json_object('supervisor_pid', supervisor_pid))
        ELSE json_quote(name) END,
    spec, tail
FROM (
    SELECT runs.*, details,
        runs.key = (SELECT max(key) FROM runs AS later WHERE later.task = runs.task) AS is_last,
        CASE
            WHEN settled IS NOT NULL THEN 'settled'
            WHEN checked AND ending -> 'done' IS NOT NULL THEN 'delivering'
            WHEN ending IS NOT NULL THEN 'finishing'
            WHEN waiter IS NOT NULL THEN 'queued'
            WHEN supervisor_pid IS NOT NULL THEN 'running'
            ELSE 'starting' END AS name
    FROM runs JOIN tasks ON tasks.key = runs.task
);
DROP TABLE runs;
ALTER TABLE new_runs RENAME TO runs;
CREATE INDEX runs_by_task ON runs (task);
CREATE UNIQUE INDEX one_live_run_for_a_task ON runs (task) WHERE phase_name <> 'settled';
CREATE INDEX admitted_runs ON runs (id) WHERE phase_name <> 'settled' AND waiter IS NULL;
CREATE INDEX queued_runs ON runs (key) WHERE phase_name = 'queued';
CREATE INDEX runs_by_waiter ON runs (waiter, phase_name) WHERE waiter IS NOT NULL;

CREATE TABLE new_artifacts (
    key INTEGER PRIMARY KEY,
    task INTEGER NOT NULL REFERENCES tasks,
    run TEXT NOT NULL, -- the id of the run that made it, or the task's own id if no run did
    id TEXT NOT NULL,
    name TEXT,
    description TEXT,
    metadata TEXT, -- JSON
    chunks INTEGER NOT NULL, -- whether it was ever appended to
    UNIQUE (task, id, run)
) STRICT;

-- Format 1 does not say which run made an artifact. A finished task keeps showing all of them. Those
-- of a task that may yet run again go to its last settled run, so that a later one can replace them.
INSERT INTO new_artifacts
SELECT artifacts.key, task,
    coalesce(
        (SELECT id FROM runs
         WHERE runs.task = tasks.key AND phase_name = 'settled'
             AND state IN ('submitted', 'working', 'input-required')
         ORDER BY key DESC),
        tasks.id),
    artifacts.id, name, description, metadata, chunks
FROM artifacts JOIN tasks ON tasks.key = artifacts.task;
DROP TABLE artifacts;
ALTER TABLE new_artifacts RENAME TO artifacts;

-- Above edit, a task that waited for others started on the branch of the last that had one.
UPDATE launches SET launch = json_set(launch, '$.commit', coalesce(
    (SELECT details ->> 'start_commit' FROM tasks WHERE key = launches.task),
    (SELECT details ->> 'branch_commit' FROM dependencies JOIN tasks ON tasks.key = awaited
     WHERE dependencies.task = launches.task AND details ->> 'branch_commit' IS NOT NULL
         AND project = launch ->> 'project'
     ORDER BY dependencies.rowid DESC),
    launch ->> 'commit'))
WHERE task IN (SELECT task FROM dependencies)
    AND launch ->> 'authority' IN ('branch', 'commit', 'push') AND launch ->> 'base' IS NULL;

UPDATE launches SET launch = json_set(
    json_remove(launch, '$.commit'),
    '$.brief', iif(launch ->> 'brief' = '',
        json_object('pending', json_object()),
        json_object('built', launch ->> 'brief')),
    '$.start', iif(launch ->> 'commit' IS NULL OR (launch ->> 'authority' = 'edit' AND launch ->> 'base' IS NULL),
        json_object('working_tree', NULL),
        json_object('commit', json_object('commit', launch ->> 'commit'))));
