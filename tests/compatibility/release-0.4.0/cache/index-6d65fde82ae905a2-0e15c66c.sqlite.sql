BEGIN TRANSACTION;
CREATE TABLE entries (
    note INTEGER, place, origin, kind, id, text, state, until, confidence, confirmed, typed, raised_in,
    PRIMARY KEY (origin, note, kind, place),
    FOREIGN KEY (origin, note) REFERENCES notes (origin, number) ON DELETE CASCADE) WITHOUT ROWID;
INSERT INTO "entries" VALUES(2,0,'9df11aa0a18e1697','decisions','d-blm2w0','Use Postgres for the retry queue instead of Redis.','suggested','','stated','',0,'');
INSERT INTO "entries" VALUES(2,1,'9df11aa0a18e1697','decisions','d-y1a7m9','Cache the tax tables.','suggested','','medium','',0,'');
INSERT INTO "entries" VALUES(2,2,'9df11aa0a18e1697','follow_ups','f-7lu1eq','Expire the tax cache.','open','','stated','',0,'');
INSERT INTO "entries" VALUES(2,4,'9df11aa0a18e1697','insights','i-1maril','Tax rates change monthly.','suggested','','stated','',0,'');
INSERT INTO "entries" VALUES(2,3,'9df11aa0a18e1697','questions','q-d3arty','How large is the cache?','suggested','','stated','',0,'');
INSERT INTO "entries" VALUES(3,0,'9df11aa0a18e1697','decisions','d-kbq3nw','Use Redis for the retry queue.','suggested','','stated','',0,'');
INSERT INTO "entries" VALUES(3,1,'9df11aa0a18e1697','decisions','d-p5gbnj','Stop after three attempts.','suggested','','medium','',0,'');
INSERT INTO "entries" VALUES(3,2,'9df11aa0a18e1697','follow_ups','f-t5zsu5','Add jitter to the retries.','open','','stated','',0,'');
INSERT INTO "entries" VALUES(3,3,'9df11aa0a18e1697','follow_ups','f-c87k60','Alert on the third failure.','open','','stated','',0,'');
INSERT INTO "entries" VALUES(3,4,'9df11aa0a18e1697','follow_ups','f-o31kcg','Document the backoff.','open','','stated','',0,'');
INSERT INTO "entries" VALUES(3,5,'9df11aa0a18e1697','follow_ups','f-k6p4ud','Measure the queue depth.','done','','stated','',0,'');
INSERT INTO "entries" VALUES(3,6,'9df11aa0a18e1697','follow_ups','f-z39o4f','Load test the gateway.','open','','stated','',0,'');
INSERT INTO "entries" VALUES(3,7,'9df11aa0a18e1697','follow_ups','f-hwdt17','Upgrade the client library.','deferred','2099-01-01','stated','',0,'');
INSERT INTO "entries" VALUES(3,8,'9df11aa0a18e1697','follow_ups','f-0d975u','Log each attempt.','done','','stated','',0,'');
INSERT INTO "entries" VALUES(3,9,'9df11aa0a18e1697','follow_ups','f-l6p8hl','Page the owner.','dropped','','stated','',0,'');
INSERT INTO "entries" VALUES(3,10,'9df11aa0a18e1697','follow_ups','f-apycvd','Check the index.','suggested','','stated','',0,'');
INSERT INTO "entries" VALUES(3,12,'9df11aa0a18e1697','insights','i-6lw3ha','Workers retry at the same time.','suggested','','stated','',0,'');
INSERT INTO "entries" VALUES(3,11,'9df11aa0a18e1697','questions','q-mwybfv','Who owns the alert?','suggested','','stated','',0,'');
INSERT INTO "entries" VALUES(4,0,'9df11aa0a18e1697','follow_ups','f-mkcuui','Test negative totals.','open','','stated','',0,'');
CREATE TABLE files (note INTEGER REFERENCES notes ON DELETE CASCADE, path);
INSERT INTO "files" VALUES(2,'tax.py');
INSERT INTO "files" VALUES(3,'retry.py');
CREATE TABLE folders (path TEXT PRIMARY KEY, stamp TEXT, children TEXT);
INSERT INTO "folders" VALUES('/home/dev/vault/sessions','1799359114120422050 1799359114120422050 4096','["/home/dev/vault/sessions/2027"]');
INSERT INTO "folders" VALUES('/home/dev/vault/sessions/2027','1799359114120422050 1799359114120422050 4096','["/home/dev/vault/sessions/2027/01"]');
INSERT INTO "folders" VALUES('/home/dev/vault/sessions/2027/01','1799359114831706846 1799359114831706846 4096','[]');
CREATE TABLE notes (
    number INTEGER PRIMARY KEY, folder, is_note, origin, path, stamp, problem, date, repo, branch, worktree, project, first_commit, session_id, source, agent, title, summary, ended, reviewed, planned, crystallized, duration_minutes, active_minutes, head, commits, next, continues, handed_off, first_record, last_record);
INSERT INTO "notes" VALUES(2,'/home/dev/vault/sessions/2027/01',1,'9df11aa0a18e1697','/home/dev/vault/sessions/2027/01/2027-01-02-1004-shop-main.md','1799359114666416775 1799359114666416775 1264','',1798884240.0,'shop','main','/home/dev/shop','example.com/acme/shop','e4712e4aa67db6d65339cb21f5e46bb7b67c9678','22222222-2222-4222-8222-222222222222','live','claude-code','Cache the tax tables','The tax tables are cached.','done',0,1,0,3,3,'e4712e4aa67db6d65339cb21f5e46bb7b67c9678','','f-7lu1eq','','','94ba378b-2c95-42dd-9b77-61beacdaf5dc','e6a46d18-cfba-43c3-a518-ed18e022bcd8');
INSERT INTO "notes" VALUES(3,'/home/dev/vault/sessions/2027/01',1,'9df11aa0a18e1697','/home/dev/vault/sessions/2027/01/2027-01-02-0930-shop-main.md','1799359114742486696 1799359114742486696 1639','',1798882200.0,'shop','main','/home/dev/shop','example.com/acme/shop','e4712e4aa67db6d65339cb21f5e46bb7b67c9678','11111111-1111-4111-8111-111111111111','claude-backfill','codex','Retry failed payments','Failed payments now retry.','blocked',1,1,1,30,21,'e4712e4aa67db6d65339cb21f5e46bb7b67c9678','e4712e4aa6','f-c87k60 f-t5zsu5','2027-01-01-0900-shop-main','Roll out the retries','r1','r12');
INSERT INTO "notes" VALUES(4,'/home/dev/vault/sessions/2027/01',1,'9df11aa0a18e1697','/home/dev/vault/sessions/2027/01/2027-01-02-1102-shop-main.md','1799359114831706846 1799359114831706846 1108','',1798887720.0,'shop','main','/home/dev/shop','example.com/acme/shop','e4712e4aa67db6d65339cb21f5e46bb7b67c9678','33333333-3333-4333-8333-333333333333','live','claude-code','Round the totals','The agent says that the totals are rounded. The session began with “Round the totals.”','done',0,0,0,1,1,'e4712e4aa67db6d65339cb21f5e46bb7b67c9678','','f-mkcuui','','','e5b6415d-390f-479d-a10e-b734b81c791a','8296d50f-1882-424c-87c6-dd16668a860f');
CREATE TABLE origins (origin PRIMARY KEY, project, first_commit, repo);
INSERT INTO "origins" VALUES('9df11aa0a18e1697','example.com/acme/shop','e4712e4aa67db6d65339cb21f5e46bb7b67c9678','shop');
CREATE UNIQUE INDEX notes_path ON notes (path);
CREATE UNIQUE INDEX notes_number ON notes (origin, number);
CREATE INDEX notes_folder ON notes (folder);
CREATE INDEX notes_origin
    ON notes (origin, date, path, stamp, branch, worktree, reviewed, source);
CREATE INDEX notes_session ON notes (session_id);
CREATE INDEX notes_first_record ON notes (first_record);
CREATE INDEX notes_last_record ON notes (last_record);
CREATE INDEX notes_unread ON notes (is_note) WHERE NOT is_note;
CREATE INDEX entries_id ON entries (id, state);
CREATE INDEX entries_closed ON entries (origin, id, state) WHERE state IN ('done', 'dropped');
CREATE INDEX files_note ON files (note)
;
COMMIT;
