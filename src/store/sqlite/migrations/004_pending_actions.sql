-- Actions in other systems that were begun, and whose result is not on record yet.
CREATE TABLE pending_actions (id INTEGER PRIMARY KEY AUTOINCREMENT, data TEXT NOT NULL);

-- Lets the scheduler pass over a paused type, or a backend that is down, without reading its queue.
CREATE INDEX attempts_in_queue ON attempts (server_type, backend, relaunch) WHERE step = 'waiting';

-- Finds the callback that a purged host belonged to.
CREATE INDEX finished_attempts_by_host ON attempts (host_name) WHERE step IN ('finished', 'abandoned');
