-- The only process that may run an attempt, because that process holds its keys in memory.
ALTER TABLE attempts ADD COLUMN keeper TEXT;
CREATE INDEX attempts_by_keeper ON attempts (keeper) WHERE keeper IS NOT NULL AND step != 'finished';
