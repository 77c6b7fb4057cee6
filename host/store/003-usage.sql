-- What each run has used. A row outlasts its task, so that cleaning changes no total and no budget.
CREATE TABLE usage (
    run TEXT PRIMARY KEY,
    task INTEGER NOT NULL,
    started_at INTEGER NOT NULL,
    agent TEXT NOT NULL,
    project TEXT,
    definition TEXT,
    budget TEXT, -- the id that the tasks of one budget share
    -- NULL is not known.
    input_tokens INTEGER,
    output_tokens INTEGER,
    cost_usd REAL,
    estimated INTEGER NOT NULL DEFAULT FALSE
) STRICT;
CREATE INDEX usage_by_task ON usage (task);
CREATE INDEX usage_by_age ON usage (started_at);
CREATE INDEX usage_by_budget ON usage (budget) WHERE budget IS NOT NULL;

-- Format 1 has one figure for a whole task. It goes to the task's first run, which will add no more.
INSERT INTO usage (run, task, started_at, agent, project, definition, input_tokens, output_tokens, cost_usd)
SELECT runs.id, tasks.key, started_at, agent, project, details ->> 'definition',
    details ->> '$.usage.input_tokens', details ->> '$.usage.output_tokens', details ->> '$.usage.cost_usd'
FROM tasks JOIN runs ON runs.key = (SELECT min(key) FROM runs WHERE task = tasks.key)
WHERE details ->> 'usage' IS NOT NULL;
UPDATE tasks SET details = json_set(details, '$.conversation_usage', details -> 'usage')
WHERE details ->> 'usage' IS NOT NULL;

CREATE INDEX runs_backing_off ON runs (task) WHERE phase_name = 'backing_off';
